#pragma once

// The mass of one class as a function of the score.

#include <cstdint>
#include <span>
#include <vector>

#include "metrics/cpu/radix_sort.h"

namespace recmeter::cpu {

// Keys, each with a mass. They are signed, since those are what vector instructions compare.
struct Steps {
  static constexpr int64_t kBytes = sizeof(int32_t) + sizeof(double);

  int32_t* keys;
  double* masses;

  // In the `count * kBytes` bytes at `memory`.
  static Steps At(void* memory, int64_t count) {
    auto* masses = static_cast<double*>(memory);
    return {reinterpret_cast<int32_t*>(masses + count), masses};
  }

  static int32_t KeyOf(uint32_t rank_key) { return static_cast<int32_t>(rank_key ^ kSignBit); }

  Steps From(int64_t step) const { return {keys + step, masses + step}; }
};

// A view of distinct keys in order, each with the mass of all rows up to and including its own. Rows that have left
// count negatively.
struct MassList {
  static constexpr int64_t kSampleSteps = 16;

  // The keys are at 1 to `size`. Before and after them lie steps whose keys are below and above every row's.
  Steps steps;
  int32_t* samples;  // The key of every kSampleSteps-th step.
  int64_t size;

  // The steps that a list takes. The last sample's are all beyond its keys.
  static int64_t StepsFor(int64_t keys) { return (keys / kSampleSteps + 2) * kSampleSteps; }

  double Total() const { return steps.masses[size]; }

  // Writes all but the steps of the keys, which are in place.
  void Seal() const;
};

// A sum whose rounding error does not grow with the number of its terms.
class RunningSum {
 public:
  static constexpr uint32_t kTailTerms = 256;

  explicit RunningSum(long double start = 0) : head_(start), rounded_head_(static_cast<double>(start)) {}

  // Returns the sum so far.
  double Add(double term) {
    if (++terms_ % kTailTerms == 0) [[unlikely]] {
      head_ += tail_;
      rounded_head_ = static_cast<double>(head_);
      tail_ = 0;
    }
    tail_ += term;
    return rounded_head_ + tail_;
  }

 private:
  long double head_;
  double rounded_head_;
  double tail_ = 0;
  uint32_t terms_ = 0;
};

// Makes `list`, which has room for a key for each row, that of some sorted rows. Returns their gross mass.
double ListRows(std::span<const KeyedMass> rows, MassList& list);

// The weight of the pairs in which the row of `higher` is above that of `lower`, a tie counting half. The time follows
// the size of `higher`.
double SumPairsAbove(const MassList& higher, const MassList& lower, int threads);

// The sum of two lists, made beside them so that it can then take their place.
class MergedList {
 public:
  static int64_t SpareSteps(const MassList& longer, const MassList& shorter);

  // Leaves out the keys of `shorter` at which the sum moves by no more than `negligible`, which is what rounding leaves
  // of a key whose rows have left. The result is nowhere further than that from the whole sum.
  MergedList(const MassList& longer, const MassList& shorter, double negligible, Steps spare, int threads);

  // Makes `list` that sum.
  void CopyTo(MassList& list) const;

 private:
  struct Part {
    Steps steps;
    int64_t size;
  };

  std::vector<Part> parts_;
  int threads_;
};

}  // namespace recmeter::cpu
