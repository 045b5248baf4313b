// A ring's two ends, without a daemon.

#include <algorithm>
#include <future>
#include <random>

#include "client/core/backlog.h"
#include "client/core/trainer/producer.h"
#include "tests/client/support.h"

namespace recmeter::client {
namespace {

using enum ring::Dtype;

const ring::Schema kSchema{.scores = {1}};

ring::Form FormOf(int64_t rows) {
  return Must(ring::Form::Create(kSchema, {kUint8, kUint8, kAbsent, kAbsent, kAbsent}, rows, {}));
}

std::span<std::byte> Predictions(const ring::Ring& ring, int64_t offset, const ring::Form& form) {
  return {ring.data() + offset + form.columns[0].offset, static_cast<size_t>(form.rows)};
}

TEST(RingTest, EveryRecordArrivesWholeAndInOrderWhileItWraps) {
  constexpr uint64_t kRecords = 20'000;
  const auto producer = Must(Producer::Create(kSchema, /*usual_bytes=*/8192, /*most_bytes=*/32'768));
  const ring::Ring& ring = producer->ring();
  auto writing = std::async(std::launch::async, [&] {
    std::mt19937 random(1);
    for (uint64_t sequence = 1; sequence <= kRecords; ++sequence) {
      const ring::Form form = FormOf(static_cast<int64_t>(random() % (sequence % 100 == 0 ? 12'000 : 1500)));
      std::optional<int64_t> offset;
      while (!(offset = producer->Reserve(form))) producer->WaitForRoom(form, ring::kNever);
      std::ranges::fill(Predictions(ring, *offset, form), static_cast<std::byte>(sequence));
      producer->Publish(*offset, form, {}, /*landed=*/true);
    }
  });
  Backlog backlog(ring, kSchema);
  int64_t wrong = 0;
  while (backlog.freed().sequence < kRecords) {
    const uint32_t seen = ring.header().news.count();
    if (backlog.IsEmpty()) {
      ring.header().news.Wait(seen, ring::kNever);
      continue;
    }
    const ring::Record record = Must(ring.ReadAfter(backlog.freed(), kSchema));
    EXPECT_EQ(record.step, record.sequence);
    wrong += record.form.rows -
             std::ranges::count(Predictions(ring, record.offset, record.form), static_cast<std::byte>(record.sequence));
    backlog.Free(Held(record));
  }
  EXPECT_EQ(wrong, 0);
}

TEST(RingTest, AnOutageCostsOneTimeout) {
  const auto producer = Must(Producer::Create(kSchema, 4096, 4096));
  const ring::Form form = FormOf(1500);
  producer->Publish(producer->Reserve(form).value_or(0), form, {}, /*landed=*/true);
  ASSERT_FALSE(producer->Reserve(form));
  EXPECT_FALSE(producer->WaitForRoom(form, ring::Clock::now()));
  EXPECT_FALSE(producer->WaitForRoom(form, ring::kNever));
  EXPECT_TRUE(Backlog(producer->ring(), kSchema).Discard(1));
  EXPECT_TRUE(producer->WaitForRoom(form, ring::kNever));
}

TEST(RingTest, ARecordThatHasNotLandedIsNeitherDiscardedNorWaitedForInVain) {
  const auto producer = Must(Producer::Create(kSchema, 4096, 4096));
  const int64_t offset = producer->Reserve(FormOf(4)).value_or(0);
  producer->Publish(offset, FormOf(4), {}, /*landed=*/false);
  Backlog backlog(producer->ring(), kSchema);
  EXPECT_FALSE(backlog.Discard(1));
  EXPECT_FALSE(producer->WaitUntilLanded(1, ring::Clock::now()));
  producer->ring().SetLanded(offset, true);
  EXPECT_TRUE(producer->WaitUntilLanded(1, ring::Clock::now()));
  EXPECT_TRUE(backlog.Discard(1));
}

}  // namespace
}  // namespace recmeter::client
