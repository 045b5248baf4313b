#include "gpu/stream_copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace recmeter::gpu {

#ifdef __x86_64__

namespace {

constexpr size_t kCacheLineBytes = 64;

// The processor stops fetching ahead at each page, and a column's next tile is a page on. A prefetch never faults.
void FetchAhead(const std::byte* source) {
  constexpr size_t kAheadBytes = 4096;
  _mm_prefetch(reinterpret_cast<const char*>(source) + kAheadBytes, _MM_HINT_T1);
}

void CopyLinesInQuarters(std::byte* target, const std::byte* source, size_t bytes) {
  for (size_t line = 0; line < bytes; line += kCacheLineBytes) {
    FetchAhead(source + line);
#pragma GCC unroll 4
    for (size_t i = 0; i < kCacheLineBytes; i += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(target + line + i),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(source + line + i)));
    }
  }
}

[[gnu::target("avx512f")]] void CopyLinesWhole(std::byte* target, const std::byte* source, size_t bytes) {
  for (size_t line = 0; line < bytes; line += kCacheLineBytes) {
    FetchAhead(source + line);
    _mm512_stream_si512(reinterpret_cast<__m512i*>(target + line), _mm512_loadu_si512(source + line));
  }
}

}  // namespace

bool HasLineStores() { return __builtin_cpu_supports("avx512f"); }

void StreamCopy(void* to, const void* from, size_t bytes, bool line_stores) {
  auto* target = static_cast<std::byte*>(to);
  const auto* source = static_cast<const std::byte*>(from);
  // Whole cache lines only: a partial one would be slow either way.
  const size_t head = std::min(bytes, -reinterpret_cast<uintptr_t>(target) % kCacheLineBytes);
  const size_t body = (bytes - head) / kCacheLineBytes * kCacheLineBytes;
  std::memcpy(target, source, head);
  (line_stores ? CopyLinesWhole : CopyLinesInQuarters)(target + head, source + head, body);
  std::memcpy(target + head + body, source + head + body, bytes - head - body);
}

void FinishStreamCopies() { _mm_sfence(); }

#else

bool HasLineStores() { return false; }

void StreamCopy(void* to, const void* from, size_t bytes, bool /*line_stores*/) { std::memcpy(to, from, bytes); }

void FinishStreamCopies() {}

#endif

}  // namespace recmeter::gpu
