#pragma once

// What each metric makes of one query. Where candidates tie, that is its mean over all their orders.

#include <cstddef>
#include <span>
#include <vector>

#include "metrics/accumulator.h"
#include "metrics/query_rows.h"

namespace recmeter {

inline void AddTerms(std::span<const Sums> terms, std::span<Sums> sums) {
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = sums[i] + terms[i];
}

// One object serves query after query, and keeps its memory.
class Query {
 public:
  void Assign(std::span<const Relevant> items, float weight);

  std::span<const Relevant> items() const { return items_; }
  float weight() const { return weight_; }

  // What the query adds to each of those accumulators.
  void WriteTerms(std::span<const Accumulator> accumulators, std::span<Sums> terms) const;

 private:
  // The candidates of one score, of which `count` are relevant: the items from `first` on.
  struct Tie {
    double higher;
    double size;
    size_t first;
    size_t count;
  };

  Sums Terms(const Accumulator& accumulator) const;

  // `cut` is the last place that counts, and may be infinite.
  double HitChance(double cut) const;
  double ReciprocalRank(double cut) const;
  double AveragePrecision(double cut) const;
  double Hits(double cut) const;
  double Ndcg(double cut, bool exponential) const;

  float weight_ = 0;
  std::vector<Relevant> items_;  // From the highest score down.
  std::vector<Tie> ties_;
  std::vector<double> grades_;  // From the highest relevance down.
};

}  // namespace recmeter
