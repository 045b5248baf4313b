#include "metrics/accumulator_set.h"

#include <algorithm>
#include <map>

#include "metrics/carver.h"

namespace recmeter {
namespace {

bool ReadsTaskRing(const Accumulator& one) {
  const Recipe recipe = one.recipe;
  return FamilyOf(recipe) == Family::kAdditive || recipe == Recipe::kSegmentSums || recipe == Recipe::kThresholdMass ||
         recipe == Recipe::kRauc || recipe == Recipe::kGroupedRauc || (one.flags & kWholePass) != 0;
}

// Hands out the arrays in turn or, without any, notes their sizes.
struct Arrays {
  std::span<std::byte* const> given;
  std::vector<size_t> bytes;

  template <typename T>
  T* Take(size_t count) {
    bytes.push_back(count * sizeof(T));
    return given.empty() ? nullptr : reinterpret_cast<T*>(given[bytes.size() - 1]);
  }
};

AccumulatorSet LayOut(const Plan& plan, uint32_t capacity, Arrays& arrays) {
  std::map<uint32_t, bool> task_rings;
  std::map<uint32_t, bool> input_rings;
  for (const Accumulator& one : plan.accumulators) {
    const Family family = FamilyOf(one.recipe);
    // The other sorted accumulators read the engine's own ring.
    if (family != Family::kSortedWindow || ReadsTaskRing(one)) task_rings[one.task] |= ReadsTaskRing(one);
    if (one.input >= 0) input_rings[one.input] |= family != Family::kPerBatch || (one.flags & kWholePass) != 0;
  }

  const ResultLayout layout(plan);
  AccumulatorSet accumulator_set{
      .capacity = capacity, .state = arrays.Take<AccumulatorState>(1), .results = arrays.Take<Sums>(layout.count)};
  std::map<uint32_t, Feed> tasks;
  std::map<int32_t, Feed> inputs;
  for (const auto& [task, has_ring] : task_rings) {
    uint32_t earlier_scores = 0;
    for (uint32_t i = 0; i < task; ++i) earlier_scores += plan.tasks[i].Scores();
    accumulator_set.feeds.push_back(tasks[task] = {.source = task,
                                                   .scores = plan.tasks[task].Scores(),
                                                   .earlier_scores = earlier_scores,
                                                   .batch_rows = arrays.Take<Row>(plan.ReplayRows()),
                                                   .ring_rows = has_ring ? arrays.Take<Row>(capacity) : nullptr});
  }
  for (const auto& [input, has_ring] : input_rings) {
    accumulator_set.feeds.push_back(
        inputs[static_cast<int32_t>(input)] = {.source = input,
                                               .batch_values = arrays.Take<uint64_t>(plan.ReplayRows()),
                                               .ring_values = has_ring ? arrays.Take<uint64_t>(capacity) : nullptr});
  }
  for (size_t i = 0; i < plan.accumulators.size(); ++i) {
    const Accumulator& one = plan.accumulators[i];
    Account account = {one, tasks[one.task], inputs[one.input]};
    if (FamilyOf(one.recipe) == Family::kAdditive) {
      account.blocks = arrays.Take<Sums>(DivideUp(capacity, kAccumulatorBlockRows));
      ++accumulator_set.additive_count;
    }
    if (accumulator_set.results != nullptr) {
      account.window = accumulator_set.results + layout.places[i].window;
      account.lifetime = accumulator_set.results + layout.places[i].lifetime;
    }
    accumulator_set.accounts.push_back(account);
  }
  std::stable_partition(accumulator_set.accounts.begin(), accumulator_set.accounts.end(), [](const Account& account) {
    return FamilyOf(account.accumulator.recipe) == Family::kAdditive;
  });
  accumulator_set.feed_table = arrays.Take<Feed>(accumulator_set.feeds.size());
  accumulator_set.account_table = arrays.Take<Account>(accumulator_set.accounts.size());
  return accumulator_set;
}

}  // namespace

ResultLayout::ResultLayout(const Plan& plan) : places(plan.accumulators.size()) {
  for (const bool streaming : {true, false}) {
    for (size_t i = 0; i < places.size(); ++i) {
      const Accumulator& one = plan.accumulators[i];
      if (streaming != IsStreaming(one.recipe)) continue;
      places[i] = {count, count + WindowSize(one)};
      count += WindowSize(one) + (FamilyOf(one.recipe) == Family::kPerBatch ? 0 : LifetimeSize(one));
    }
    if (streaming) streaming_count = count;
  }
}

std::vector<size_t> AccumulatorSet::ArrayBytes(const Plan& plan, uint32_t capacity) {
  Arrays arrays;
  LayOut(plan, capacity, arrays);
  return arrays.bytes;
}

std::vector<std::span<std::byte>> AccumulatorSet::FilledParts(uint32_t rows) const {
  std::vector<std::span<std::byte>> parts;
  if (state != nullptr) parts.push_back(BytesOf(state, 1));
  for (const Feed& feed : feeds) {
    parts.push_back(BytesOf(feed.ring_rows, rows));
    parts.push_back(BytesOf(feed.ring_values, rows));
  }
  for (const Account& account : accounts)
    parts.push_back(BytesOf(account.blocks, DivideUp(rows, kAccumulatorBlockRows)));
  return parts;
}

const Row* AccumulatorSet::RingOf(uint32_t task) const {
  const auto found =
      std::ranges::find_if(feeds, [&](const Feed& feed) { return feed.source == task && feed.ring_rows != nullptr; });
  return found == feeds.end() ? nullptr : found->ring_rows;
}

AccumulatorSet AccumulatorSet::In(const Plan& plan, uint32_t capacity, std::span<std::byte* const> arrays) {
  Arrays given{arrays};
  return LayOut(plan, capacity, given);
}

}  // namespace recmeter
