#include "metrics/cpu/pair_levels.h"

#include <algorithm>
#include <limits>

#include "metrics/cpu/bucket_pairs.h"
#include "metrics/cpu/parallel.h"
#include "metrics/precision.h"

namespace recmeter::cpu {
namespace {

constexpr int64_t kSampleSteps = MassList::kSampleSteps;

// A level is merged into the one before it unless that has more than this many times its keys.
constexpr int64_t kLevelRatio = 4;

// What a merge into the base takes for nothing, in roundings of the gross mass.
constexpr int kNegligibleRoundings = 24;

// Each class has its merges and its running sums, and the sums of pairs have chains of their own.
constexpr int kMaxMergeRoundings = 1200;
static_assert(2 * (kMaxMergeRoundings + RunningSum::kTailTerms) + 1024 <= kMaxPairRoundings);

// With more rows entering and leaving than this, building a base is quicker.
int64_t MostDeltaRows(int64_t window_rows) { return window_rows / 4; }

// The rows of a delta, by class.
struct Changes {
  KeyedMass* negative_end;
  KeyedMass* positive_end;

  // A row is written before it is known to have mass in the class.
  void Add(RingColumns rows, int64_t count, double sign) {
    Changes local = *this;
    for (int64_t i = 0; i < count; ++i) {
      const Mass mass = MassOf(rows.outcomes[i]);
      *local.negative_end = {rows.rank_keys[i], sign * mass.negative};
      *local.positive_end = {rows.rank_keys[i], sign * mass.positive};
      local.negative_end += int{mass.negative > 0.0};
      local.positive_end += int{mass.positive > 0.0};
    }
    *this = local;
  }
};

double SortIntoList(std::span<KeyedMass> rows, KeyedMass* spare, int threads, MassList& list) {
  RadixSort(rows.data(), spare, std::ssize(rows), ThreadsForLightPass(std::ssize(rows), threads));
  return ListRows({spare, rows.size()}, list);
}

// Where a bucket's keys go in one list of a base, and the mass below them.
struct ListPlace {
  int64_t keys = 0;
  long double mass = 0;
};

// Writes the steps of one class. A tie is written before it is known to have mass in it, so this stops at the last
// that has.
void WriteSteps(const PackedTie* tie, bool positive, ListPlace from, ListPlace to, Steps steps) {
  RunningSum sum(from.mass);
  for (int64_t step = from.keys + 1; step <= to.keys; ++tie) {
    const double mass = positive ? tie->positive : tie->negative;
    steps.keys[step] = Steps::KeyOf(tie->rank_key);
    steps.masses[step] = sum.Add(mass);
    step += int{mass > 0.0};
  }
}

}  // namespace

int64_t PairLevels::ScratchBytes(int64_t capacity, int threads) {
  // That is also more than a delta or a merge takes.
  return capacity < kLeastRows ? 0 : TieScratchBytes(capacity, threads);
}

int64_t PairLevels::CapacitySteps() const {
  return MemoryBytes(ring_.capacity) / (kSampleSteps * Steps::kBytes + int64_t{sizeof(uint32_t)}) * kSampleSteps;
}

int64_t PairLevels::MostLeavingRows() const { return MostDeltaRows(ring_.capacity) / 2 / kSampleSteps * kSampleSteps; }

int64_t PairLevels::UsedSteps() const { return EndOf(levels_.back().positive); }

int64_t PairLevels::EndOf(const MassList& list) const {
  return list.steps.masses - memory_.As<double>() + MassList::StepsFor(list.size);
}

RowRoom PairLevels::Leaving() const {
  static_assert(sizeof(Outcome) == sizeof(double));
  const Steps steps = ListAt(SettledSteps()).steps;
  return {reinterpret_cast<uint32_t*>(steps.keys), reinterpret_cast<Outcome*>(steps.masses)};
}

MassList PairLevels::ListAt(int64_t step) const {
  const Steps all = Steps::At(memory_.As<void>(), CapacitySteps());
  return {all.From(step), all.keys + CapacitySteps() + step / kSampleSteps, 0};
}

void PairLevels::NoteLeaving(const Ring& ring, RingColumns columns, int64_t count) {
  if (levels_.empty() || ring.end_row < ring.capacity) return;
  const int64_t noted = ring.FirstRow() - ring_.FirstRow();
  if (noted + count > MostLeavingRows()) return Clear();
  const RingColumns rows = columns.From(ring.SlotOf(ring.end_row));
  std::copy_n(rows.rank_keys, count, Leaving().rank_keys + noted);
  std::copy_n(rows.outcomes, count, Leaving().outcomes + noted);
}

PairLevels::Backlog PairLevels::BacklogOf(const Ring& ring) const {
  const int64_t rows = (ring.end_row - ring_.end_row) + (ring.FirstRow() - ring_.FirstRow());
  if (levels_.empty() || rows > MostDeltaRows(ring.Rows())) return {};
  return {rows, 3 * rows * int64_t{sizeof(KeyedMass)}};
}

void PairLevels::Advance(const Ring& ring, RingColumns columns, Workspace workspace) {
  if (ring.end_row != ring_.end_row) {
    const Backlog backlog = BacklogOf(ring);
    if (backlog.rows == 0) return Clear();
    // A row with a soft label takes two steps.
    const int64_t most_steps = CapacitySteps() - backlog.rows - backlog.rows / 4;
    if (!workspace.Holds(backlog.scratch_bytes) || !Merge(most_steps, workspace)) return;
    AddDelta(ring, columns, workspace);
  }
  Merge(SettledSteps(), workspace);
}

std::optional<PairSums> PairLevels::Update(const Ring& ring, RingColumns columns, Mass window, Workspace workspace) {
  const auto pairs = [&] {
    PairSums sums{window.positive, window.negative, 0.0};
    if (HasBothClasses(sums)) sums.ordered = static_cast<double>(ordered_);
    return sums;
  };
  Advance(ring, columns, workspace);
  const bool stands = !levels_.empty() && UsedSteps() <= SettledSteps() && IsPrecise(pairs());
  if (!stands && !Build(ring, columns, workspace)) return std::nullopt;
  return pairs();
}

bool PairLevels::IsPrecise(const PairSums& pairs) const {
  // The base's ties may be off by kTieError of their mass. That adds under 4e-11 to the AUC until a class has halved.
  static_assert(4 * kTieError < 4e-11);
  const bool halved = 2 * pairs.positive < built_.positive || 2 * pairs.negative < built_.negative;
  return !(halved && HasBothClasses(pairs)) && !LostPrecision(gross_, pairs) &&
         std::ranges::max(levels_, {}, &Level::roundings).roundings <= kMaxMergeRoundings;
}

bool PairLevels::Build(const Ring& ring, RingColumns columns, Workspace workspace) {
  Clear();
  ring_ = ring;
  const std::vector<TieBucket> buckets =
      ListTies(columns, ring.Rows(), RowRoom::At(memory_.As<void>(), ring.Rows()), workspace);
  std::vector<ListPlace> negative(1);
  std::vector<ListPlace> positive(1);
  ordered_ = 0;
  for (const TieBucket& bucket : buckets) {
    ordered_ += bucket.pairs.ordered + bucket.pairs.positive * negative.back().mass;
    negative.push_back({negative.back().keys + bucket.negative_ties, negative.back().mass + bucket.pairs.negative});
    positive.push_back({positive.back().keys + bucket.positive_ties, positive.back().mass + bucket.pairs.positive});
  }
  if (MassList::StepsFor(negative.back().keys) + MassList::StepsFor(positive.back().keys) > SettledSteps())
    return false;

  Level base{.negative = ListAt(0)};
  base.negative.size = negative.back().keys;
  base.positive = ListAt(EndOf(base.negative));
  base.positive.size = positive.back().keys;
  ParallelFor(std::ssize(buckets), ThreadsForLightPass(base.Keys(), workspace.threads), [&](int64_t i) {
    WriteSteps(buckets[i].ties, false, negative[i], negative[i + 1], base.negative.steps);
    WriteSteps(buckets[i].ties, true, positive[i], positive[i + 1], base.positive.steps);
  });
  base.negative.Seal();
  base.positive.Seal();
  levels_.push_back(base);
  built_ = gross_ = {base.positive.Total(), base.negative.Total()};
  return true;
}

void PairLevels::AddDelta(const Ring& ring, RingColumns columns, Workspace workspace) {
  const int64_t rows = BacklogOf(ring).rows;
  auto* negative = workspace.As<KeyedMass>();
  KeyedMass* positive = negative + rows;
  KeyedMass* spare = positive + rows;
  Changes changes{negative, positive};
  changes.Add(Leaving().Columns(), ring.FirstRow() - ring_.FirstRow(), -1.0);
  ring.ForEachRun(ring_.end_row, ring.end_row,
                  [&](int64_t /*row*/, int64_t slot, int64_t count) { changes.Add(columns.From(slot), count, 1.0); });
  const int64_t most_steps =
      MassList::StepsFor(changes.negative_end - negative) + MassList::StepsFor(changes.positive_end - positive);
  if (UsedSteps() + most_steps > CapacitySteps()) return Clear();

  const int threads = workspace.threads;
  Level delta{.negative = ListAt(UsedSteps())};
  gross_.negative += SortIntoList({negative, changes.negative_end}, spare, threads, delta.negative);
  delta.positive = ListAt(EndOf(delta.negative));
  gross_.positive += SortIntoList({positive, changes.positive_end}, spare, threads, delta.positive);

  long double added = SumPairsAbove(delta.positive, delta.negative, threads);
  for (const Level& level : levels_) {
    added += SumPairsAbove(delta.positive, level.negative, threads);
    added += delta.negative.Total() * level.positive.Total() - SumPairsAbove(delta.negative, level.positive, threads);
  }
  ordered_ += added;
  levels_.push_back(delta);

  ring_ = ring;
}

bool PairLevels::Merge(int64_t most_steps, Workspace workspace) {
  while (levels_.size() > 1 &&
         (UsedSteps() > most_steps || levels_.end()[-2].Keys() <= kLevelRatio * levels_.back().Keys())) {
    if (!workspace.Holds(MergeSteps() * Steps::kBytes)) return false;
    MergeLastTwo(workspace);
  }
  return true;
}

int64_t PairLevels::MergeSteps() const {
  const Level& older = levels_.end()[-2];
  const Level& newer = levels_.back();
  return MergedList::SpareSteps(older.negative, newer.negative) +
         MergedList::SpareSteps(older.positive, newer.positive);
}

void PairLevels::MergeLastTwo(Workspace workspace) {
  const Steps spare = Steps::At(workspace.As<void>(), MergeSteps());
  // Dropping keys costs precision, so it waits until they take room that matters.
  const int dropped_roundings = levels_.size() == 2 && UsedSteps() > SettledSteps() / 2 ? kNegligibleRoundings : 0;
  const double share = dropped_roundings * std::numeric_limits<double>::epsilon() / 2;
  const Level newer = levels_.back();
  levels_.pop_back();
  Level& older = levels_.back();
  const MergedList negative(older.negative, newer.negative, share * gross_.negative, spare, workspace.threads);
  const MergedList positive(older.positive, newer.positive, share * gross_.positive,
                            spare.From(MergedList::SpareSteps(older.negative, newer.negative)), workspace.threads);
  negative.CopyTo(older.negative);
  older.positive = ListAt(EndOf(older.negative));
  positive.CopyTo(older.positive);
  older.roundings = std::max(older.roundings, newer.roundings) + 1 + dropped_roundings;
}

}  // namespace recmeter::cpu
