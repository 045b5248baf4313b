#pragma once

// Copies that pass the processor's caches by. A device reads pinned memory at half speed while it lies dirty in them.

#include <cstddef>

namespace recmeter::gpu {

// Whether the processor can write a cache line with one instruction, which makes a copy about a tenth faster.
bool HasLineStores();

// FinishStreamCopies must come before anything else reads `to`.
void StreamCopy(void* to, const void* from, size_t bytes, bool line_stores = HasLineStores());

void FinishStreamCopies();

}  // namespace recmeter::gpu
