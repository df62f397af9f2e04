// Redirects calls between loaded libraries. This is plain C that never enters
// Go or Python, so it works in any thread and in a forked child.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Points every loaded library's imports of a function at the replacement.
// Returns how many import slots there are, or -1 with errno set.
int npu_rebind(const char* symbol, void* replacement);
// The same, for only the library that is loaded at this address.
int npu_rebind_in(const void* library, const char* symbol, void* replacement);

// Makes c10::Device's string constructor give device type `to` wherever it
// would give `from`. Equal types turn that off. Returns NULL or why it failed.
const char* npu_map_device_type(int8_t from, int8_t to);

// Hears of a tensor on a card: of its ScalarType, or with 64 plus its rank if that is 7 or more.
// It runs inside whatever makes the tensor, and returns whether it need not hear that again.
typedef bool npu_lookout(unsigned sight);
// A card's tensors have this bit of a DispatchKeySet. A lookout of NULL ends the watch.
// Returns NULL or why it failed.
const char* npu_watch_tensors(uint64_t key, npu_lookout* lookout);
