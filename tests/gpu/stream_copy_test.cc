#include "gpu/stream_copy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace recmeter::gpu {
namespace {

void ExpectExactCopies(bool line_stores) {
  std::vector<uint8_t> source(512);
  for (size_t i = 0; i < source.size(); ++i) source[i] = 1 + i % 251;
  for (int offset = 0; offset < 64; ++offset) {
    for (const int bytes : {0, 1, 63, 64, 65, 127, 128, 400}) {
      std::vector<uint8_t> actual(source.size());
      std::vector<uint8_t> expected(source.size());
      std::copy_n(source.begin() + 3, bytes, expected.begin() + offset);
      StreamCopy(&actual[offset], &source[3], bytes, line_stores);
      FinishStreamCopies();
      ASSERT_EQ(actual, expected) << bytes << " bytes at " << offset;
    }
  }
}

TEST(StreamCopyTest, CopiesExactlyItsBytesAtEveryAlignment) { ExpectExactCopies(/*line_stores=*/false); }

TEST(StreamCopyTest, SoDoLineStores) {
  if (!HasLineStores()) GTEST_SKIP() << "the processor has no AVX-512";
  ExpectExactCopies(/*line_stores=*/true);
}

}  // namespace
}  // namespace recmeter::gpu
