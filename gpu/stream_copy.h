#pragma once

// Copies that pass the processor's caches by. A device reads pinned memory at half speed while it lies dirty in them.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace recmeter::gpu {

// FinishStreamCopies must come before anything else reads `to`.
inline void StreamCopy(void* to, const void* from, size_t bytes) {
  auto* target = static_cast<std::byte*>(to);
  const auto* source = static_cast<const std::byte*>(from);
  size_t done = 0;
#ifdef __SSE2__
  // Whole cache lines only: a partial one would be slow either way.
  constexpr size_t kLineBytes = 64;
  // The processor stops fetching ahead at each page, and a column's next tile is a page on. A prefetch never faults.
  constexpr size_t kAheadBytes = 4096;
  done = std::min(bytes, -reinterpret_cast<uintptr_t>(target) % kLineBytes);
  std::memcpy(target, source, done);
  for (const size_t end = done + (bytes - done) / kLineBytes * kLineBytes; done < end; done += kLineBytes) {
    _mm_prefetch(reinterpret_cast<const char*>(source + done) + kAheadBytes, _MM_HINT_T1);
#pragma GCC unroll 4
    for (size_t i = 0; i < kLineBytes; i += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(target + done + i),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(source + done + i)));
    }
  }
#endif
  std::memcpy(target + done, source + done, bytes - done);
}

inline void FinishStreamCopies() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace recmeter::gpu
