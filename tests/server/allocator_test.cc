#include "server/base/allocator.h"

#include <malloc.h>

#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tests/engine/resident.h"
#include "tests/server/fake_engine.h"

namespace recmeter::server {
namespace {

TEST(AllocatorTest, KeepsTheMemoryOfABurstAndThenReturnsIt) {
  constexpr size_t kColumnBytes = 256 << 10;
  constexpr int64_t kBurstBytes = 384 << 20;
  KeepFreedMessageMemory();
  const int64_t before = test::ResidentBytes();
  bool is_glibc_malloc = false;
  std::thread([&] {
    const std::vector<std::string> columns(kBurstBytes / kColumnBytes, std::string(kColumnBytes, 'x'));
    is_glibc_malloc = mallinfo2().uordblks >= kBurstBytes;
  }).join();
  if (!is_glibc_malloc) GTEST_SKIP() << "a sanitizer has replaced malloc";
  EXPECT_GT(test::ResidentBytes() - before, kBurstBytes * 3 / 4);

  const std::jthread returner = StartReturningMemory(std::chrono::milliseconds(1));
  Eventually([&] { return test::ResidentBytes() - before < kBurstBytes / 4; });
}

}  // namespace
}  // namespace recmeter::server
