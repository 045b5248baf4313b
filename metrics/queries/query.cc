#include "metrics/queries/query.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>

#include "metrics/query_kinds.h"

namespace recmeter {
namespace {

// How many of `size` places, which `higher` others precede, lie within the cut.
double PlacesWithin(double cut, double higher, double size) {
  return higher < cut ? std::min(cut - higher, size) : 0.0;
}

// The sum of f(1) to f(count), for an f that is as smooth as 1/x. A constant model ties a whole catalogue, so all but
// the first terms are integrated: by Gauss-Legendre, with the first correction of Euler-Maclaurin. That is right to
// 1e-11.
template <typename F>
double SumOverPlaces(double count, const F& f) {
  constexpr double kSingly = 256;
  constexpr std::array kNodes = {0.1834346424956498, 0.5255324099163290, 0.7966664774136267, 0.9602898564975363};
  constexpr std::array kWeights = {0.3626837833783620, 0.3137066458778873, 0.2223810344533745, 0.1012285362903763};
  const int singly = static_cast<int>(count <= 2 * kSingly ? count : kSingly);
  double sum = 0;
  for (int place = 1; place <= singly; ++place) sum += f(place);
  if (singly == count) return sum;
  for (double from = kSingly + 0.5; from < count + 0.5; from *= 2) {
    const double half = (std::min(2 * from, count + 0.5) - from) / 2;
    for (size_t i = 0; i < kNodes.size(); ++i) {
      sum += half * kWeights[i] * (f(from + half * (1 - kNodes[i])) + f(from + half * (1 + kNodes[i])));
    }
  }
  return sum + (f(kSingly + 1) - f(kSingly) - f(count + 1) + f(count)) / 24;
}

}  // namespace

void Query::Assign(std::span<const Relevant> items, float weight) {
  weight_ = weight;
  items_.assign(items.begin(), items.end());
  std::ranges::sort(items_, {}, &Relevant::higher);
  ties_.clear();
  grades_.clear();
  for (size_t i = 0; i < items_.size(); ++i) {
    if (i == 0 || items_[i].higher != items_[i - 1].higher) {
      // Whatever a sender claims, no two candidates get the same place.
      const double taken = ties_.empty() ? 0.0 : ties_.back().higher + ties_.back().size;
      ties_.push_back({.higher = std::max(items_[i].higher, taken), .size = items_[i].tied, .first = i, .count = 0});
    }
    Tie& tie = ties_.back();
    tie.size = std::max(tie.size, static_cast<double>(++tie.count));
    grades_.push_back(items_[i].relevance);
  }
  std::ranges::sort(grades_, std::greater());
}

void Query::WriteTerms(std::span<const Accumulator> accumulators, std::span<Sums> terms) const {
  for (size_t i = 0; i < terms.size(); ++i) terms[i] = Terms(accumulators[i]);
}

Sums Query::Terms(const Accumulator& accumulator) const {
  const double weight = weight_;
  const Recipe recipe = accumulator.recipe;
  if (recipe == kQueryCount) return {{1.0, items_.empty() ? 1.0 : 0.0}};
  if (items_.empty()) return {{0.0, (accumulator.flags & kEmptyIsZero) != 0 ? weight : 0.0}};
  const double cut = accumulator.count > 0 ? accumulator.count : HUGE_VAL;
  const double value = ties_.front().higher >= cut        ? 0.0
                       : recipe == kQueryHit              ? HitChance(cut)
                       : recipe == kQueryReciprocalRank   ? ReciprocalRank(cut)
                       : recipe == kQueryAveragePrecision ? AveragePrecision(cut)
                       : recipe == kQueryPrecision        ? Hits(cut) / cut
                       : recipe == kQueryRecall           ? Hits(cut) / static_cast<double>(items_.size())
                                                          : Ndcg(cut, (accumulator.flags & kExponentialGain) != 0);
  return {{weight * std::min(value, 1.0), weight}};
}

double Query::HitChance(double cut) const {
  const Tie& tie = ties_.front();
  const double places = PlacesWithin(cut, tie.higher, tie.size);
  double chance = 0;
  for (size_t i = 0; i < tie.count; ++i) {
    chance += (1 - chance) * std::min(places / (tie.size - static_cast<double>(i)), 1.0);
  }
  return chance;
}

double Query::ReciprocalRank(double cut) const {
  const Tie& tie = ties_.front();
  const auto relevant = static_cast<double>(tie.count);
  // The first of the relevant ones leaves room for the others.
  const double places = PlacesWithin(cut, tie.higher, tie.size - relevant + 1);
  constexpr double kSparse = 1024;
  if (tie.size > kSparse * relevant) {
    return SumOverPlaces(places, [&](double place) {
      double chance = relevant / tie.size;  // That the first is at this place.
      for (size_t i = 1; i < tie.count && chance > 1e-30; ++i) {
        chance *= 1 - (place - 1) / (tie.size - static_cast<double>(i));
      }
      return chance / (tie.higher + place);
    });
  }
  double sum = 0;
  double none_yet = 1;
  for (int place = 1; place <= places && none_yet > 1e-17; ++place) {
    const double chance = none_yet * relevant / (tie.size - place + 1);
    sum += chance / (tie.higher + place);
    none_yet -= chance;
  }
  return sum;
}

double Query::AveragePrecision(double cut) const {
  double sum = 0;
  for (const Tie& tie : ties_) {
    const auto relevant = static_cast<double>(tie.count);
    // Given that one place of the tie has a relevant candidate, the chance that another has.
    const double others = (relevant - 1) / std::max(tie.size - 1, 1.0);
    sum += relevant / tie.size * SumOverPlaces(PlacesWithin(cut, tie.higher, tie.size), [&](double place) {
             return (static_cast<double>(tie.first) + 1 + (place - 1) * others) / (tie.higher + place);
           });
  }
  return sum / static_cast<double>(items_.size());
}

double Query::Hits(double cut) const {
  double hits = 0;
  for (const Tie& tie : ties_) {
    hits += static_cast<double>(tie.count) * PlacesWithin(cut, tie.higher, tie.size) / tie.size;
  }
  return hits;
}

double Query::Ndcg(double cut, bool exponential) const {
  // Over 2 to the highest relevance, which cancels in the ratio and leaves nothing to overflow.
  const auto gain = [&](double relevance) {
    return exponential ? std::exp2(relevance - grades_.front()) * -std::expm1(-relevance * std::numbers::ln2)
                       : relevance;
  };
  const auto discount = [](double place) { return 1 / std::log2(place + 1); };
  double found = 0;
  for (const Tie& tie : ties_) {
    if (tie.higher >= cut) break;
    double gains = 0;
    for (const Relevant& item : std::span(items_).subspan(tie.first, tie.count)) gains += gain(item.relevance);
    found += gains / tie.size * SumOverPlaces(PlacesWithin(cut, tie.higher, tie.size), [&](double place) {
               return discount(tie.higher + place);
             });
  }
  double ideal = 0;
  for (size_t i = 0; i < grades_.size() && static_cast<double>(i) < cut; ++i) {
    ideal += gain(grades_[i]) * discount(static_cast<double>(i + 1));
  }
  return found / ideal;
}

}  // namespace recmeter
