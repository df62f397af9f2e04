// What Go asks of c10d: the group's store, and Gloo between hosts.
#pragma once

#include <torch/csrc/distributed/c10d/Store.hpp>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "abi/hccl.h"

namespace npu::hccl {

struct Host {
  Host(c10::intrusive_ptr<c10d::Store> store, int64_t group_id, int rank)
      : store(std::move(store)), group_id(group_id), rank(rank) {}

  // Never waits for the key: that would lock every other thread out of the store.
  std::optional<std::vector<uint8_t>> find(const std::string& key) const;

  const c10::intrusive_ptr<c10d::Store> store;
  const int64_t group_id;
  const int rank;
  std::atomic<bool> cancelled = false;
};

// Its host argument is a std::shared_ptr<Host> from new.
const npu_hccl_host_api* host_api();

}  // namespace npu::hccl
