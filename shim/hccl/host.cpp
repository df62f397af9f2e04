#include "hccl/host.h"

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include <cstring>

#include "common/core.h"
#include "hccl/python.h"

namespace npu::hccl {
namespace {

// A two-rank Gloo group. With one for each pair, a send needs no third rank to
// connect, and a broken connection names its peer.
class Connection {
 public:
  Connection(c10::intrusive_ptr<c10d::Backend> gloo)
      : gloo_(std::move(gloo)), peer_(1 - gloo_->getRank()) {}

  void send(void* frame, size_t bytes) {
    std::vector<at::Tensor> tensors{wrap(frame, bytes)};
    await(gloo_->send(tensors, peer_, /*tag=*/0), sending_);
  }

  // Gloo lets a message be shorter than its buffer.
  void receive(void* buffer, size_t bytes) {
    std::vector<at::Tensor> tensors{wrap(buffer, bytes)};
    await(gloo_->recv(tensors, peer_, /*tag=*/0), receiving_);
  }

  void interrupt() {
    const std::lock_guard lock(mutex_);
    interrupted_ = true;
    for (c10d::Work* work : {sending_, receiving_}) {
      if (work != nullptr) {
        work->abort();
      }
    }
  }

 private:
  static at::Tensor wrap(void* data, size_t bytes) {
    return at::from_blob(data, {static_cast<int64_t>(bytes)}, at::kByte);
  }

  void await(const c10::intrusive_ptr<c10d::Work>& work, c10d::Work*& slot) {
    constexpr std::chrono::hours kForever(24 * 365);  // Go keeps the deadlines
    const auto publish = [&](c10d::Work* current) {
      const std::lock_guard lock(mutex_);
      slot = interrupted_ ? nullptr : current;
      return !interrupted_;
    };
    bool finished = false;
    try {
      finished = publish(work.get()) && work->wait(kForever);
    } catch (...) {
      publish(nullptr);
      throw;
    }
    publish(nullptr);
    TORCH_CHECK(finished, "the connection was closed");
  }

  const c10::intrusive_ptr<c10d::Backend> gloo_;
  const int peer_;
  std::mutex mutex_;  // guards the rest
  bool interrupted_ = false;
  c10d::Work* sending_ = nullptr;
  c10d::Work* receiving_ = nullptr;
};

Host& host_of(void* host) { return **static_cast<std::shared_ptr<Host>*>(host); }

// Wheels ship no Gloo headers, so Python makes the backend, in a group of ours.
Connection* dial(const Host& host, int peer, const char* name, int64_t timeout_ms) {
  const auto carrier = c10::make_intrusive<c10d::ProcessGroup>(host.rank > peer, 2);
  call_python("_torch_npu_go::hccl_dial", {carrier, host.group_id, name, timeout_ms});
  return new Connection(carrier->getBackend(c10::DeviceType::CPU));
}

}  // namespace

std::optional<std::vector<uint8_t>> Host::find(const std::string& key) const {
  return store->check({key}) ? std::optional(store->get(key)) : std::nullopt;
}

const npu_hccl_host_api* host_api() {
  static const npu_hccl_host_api api = {
      .set =
          [](void* host, const char* key, const void* value, size_t bytes) {
            const auto* start = static_cast<const uint8_t*>(value);
            return contain(
                [&] { host_of(host).store->set(key, std::vector(start, start + bytes)); });
          },
      .get =
          [](void* host, const char* key, npu_hccl_buffer* value) {
            return contain([&] {
              if (const auto found = host_of(host).find(key)) {
                *value = {std::malloc(found->size() + 1), found->size()};
                TORCH_CHECK(value->data != nullptr, "out of memory");
                std::memcpy(value->data, found->data(), found->size());
              }
            });
          },
      .add =
          [](void* host, const char* key, int64_t amount, int64_t* sum) {
            return contain([&] { *sum = host_of(host).store->add(key, amount); });
          },
      .dial =
          [](void* host, int32_t peer, const char* name, int64_t timeout_ms, void** conn) {
            return contain([&] { *conn = dial(host_of(host), peer, name, timeout_ms); });
          },
      .cancel = [](void* host) { host_of(host).cancelled = true; },
      .release = [](void* host) { delete static_cast<std::shared_ptr<Host>*>(host); },
      .send =
          [](void* conn, void* frame, size_t bytes) {
            return contain([&] { static_cast<Connection*>(conn)->send(frame, bytes); });
          },
      .receive =
          [](void* conn, void* buffer, size_t bytes) {
            return contain([&] { static_cast<Connection*>(conn)->receive(buffer, bytes); });
          },
      .interrupt =
          [](void* conn) {
            std::free(contain([&] { static_cast<Connection*>(conn)->interrupt(); }));
          },
      .close = [](void* conn) { delete static_cast<Connection*>(conn); },
  };
  return &api;
}

}  // namespace npu::hccl
