#include "server/explain/causes.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "metrics/formulas.h"

namespace recmeter::server {
namespace {

// In standard errors, for one question that was asked beforehand. The search among many parts has a higher bar.
constexpr double kClearScore = 3;
// Of the run's change, what the causes in one column must cover together. A model improves unevenly all the time, so
// more is asked of those that got better.
constexpr double kLeastWorseShare = 0.25;
constexpr double kLeastBetterShare = 0.75;
constexpr double kLeastMixShare = 0.3;

using Columns = std::map<int32_t, std::map<Part, Sides>>;

Columns ByColumn(const Breakdown& before, const Breakdown& after) {
  Columns columns;
  for (const auto& [part, sums] : before.parts) columns[part.column][part].before = sums.cell;
  for (const auto& [part, sums] : after.parts) columns[part.column][part].after = sums.cell;
  return columns;
}

// By how much variances exceed those of independent rows, from scores of mere noise. A few scores change nothing.
double Dispersion(std::vector<double> scores) {
  constexpr double kNormalMedian = 0.6745;  // Of a score's size.
  constexpr size_t kPriorScores = 8;
  for (double& score : scores) score = std::abs(score);
  scores.insert(scores.end(), kPriorScores, kNormalMedian);
  const auto median = scores.begin() + std::ssize(scores) / 2;
  std::ranges::nth_element(scores, median);
  return std::pow(std::max(*median / kNormalMedian, 1.0), 2);
}

double Miscalibration(const CellSums& cell) {
  const auto& term = cell.sums.term;
  return std::abs(term[kPredictedMass] - term[kPositiveMass]) / (term[kPredictedMass] + term[kPositiveMass]);
}

struct Suspect {
  Cause cause;
  double own = 0;  // Its terms of the run's shift.
  double mix = 0;
  double score = 0;
  // How much of the variation between the rows it accounts for. It is largest for the part that is just what changed.
  double fit = 0;

  double size() const { return std::abs(cause.effect == Effect::kMix ? mix : own); }
};
using Suspects = std::vector<Suspect>;

double SumOf(const Suspects& suspects, const auto& term) {
  double sum = 0;
  for (const Suspect& suspect : suspects) sum += std::invoke(term, suspect);
  return sum;
}

void KeepLargest(Suspects& suspects) {
  std::ranges::stable_sort(suspects, std::greater(), &Suspect::size);
  if (suspects.size() > kMaxCauses) suspects.resize(kMaxCauses);
}

// The search for the causes of one metric's change.
class Inquiry {
 public:
  Inquiry(Gauge gauge, const Evidence& evidence, const Columns& columns)
      : gauge_(gauge),
        evidence_(evidence),
        columns_(columns),
        run_{evidence.before.all.cell, evidence.after.all.cell},
        measure_(Measure::Create(gauge, run_)),
        shift_(measure_ ? measure_->Shift(run_) : std::nullopt) {
    if (!shift_) return;
    // Whatever the number of parts, chance takes one past this in about 1 job of 100.
    double parts = 1;
    for (const auto& [column, own] : columns) parts += static_cast<double>(own.size());
    bar_ = std::sqrt(2 * std::log(50 * parts * static_cast<double>(evidence.tasks)));
    LearnDispersions();
  }

  bool is_clear() const { return shift_ && std::abs(shift_->Score()) > kClearScore; }

  Suspects Run() const {
    if (!shift_) return {};
    const Suspects mixes = gauge_ == Gauge::kNe && is_clear() ? FindMixes() : Suspects();
    Suspects all = Order(FindChanged(mixes));
    for (const Suspect& mix : mixes) {
      if (std::ranges::count(all, mix.cause.part, [](const Suspect& one) { return one.cause.part; }) > 0) continue;
      all.insert(std::ranges::find_if(all, [&](const Suspect& one) { return one.size() < mix.size(); }), mix);
    }
    if (all.size() > kMaxCauses) all.resize(kMaxCauses);
    for (Suspect& suspect : all) {
      const double own = suspect.own + suspect.mix;
      const double whole =
          std::copysign(std::max(std::abs(shift_->value), std::abs(own)), is_clear() ? shift_->value : own);
      suspect.cause.own_share = suspect.own / whole;
      suspect.cause.mix_share = suspect.mix / whole;
    }
    return all;
  }

 private:
  void LearnDispersions() {
    std::vector<double> of_run;
    std::map<int32_t, std::vector<double>> of_columns;
    for (size_t i = 1; i < evidence_.earlier.size(); ++i) {
      const Breakdown& first = *evidence_.earlier[i - 1];
      const Breakdown& second = *evidence_.earlier[i];
      const Sides run{first.all.cell, second.all.cell};
      if (const std::optional<Estimate> shift = measure_->Shift(run)) of_run.push_back(shift->Score());
      for (const auto& [column, parts] : ByColumn(first, second)) {
        for (const auto& [part, sides] : parts) {
          if (const auto gap = Gap(sides, run - sides)) of_columns[column].push_back(gap->Score());
        }
      }
    }
    shift_->variance *= Dispersion(std::move(of_run));
    for (const auto& [column, parts] : columns_) noise_[column] = std::sqrt(Dispersion(of_columns[column]));
  }

  // By how much `own` shifted more than it would have if it had gone along with `others`, by the same amount or in
  // proportion to its level, whichever comes closer.
  std::optional<Estimate> Gap(const Sides& own, const Sides& others) const {
    const std::optional<Estimate> shift = measure_->Shift(own);
    const std::optional<Estimate> usual = measure_->Shift(others);
    if (!shift || !usual || measure_->Level(others) <= 0) return std::nullopt;
    const double levels = measure_->Level(own) / measure_->Level(others);
    const double ratio = shift->value * usual->value > 0 ? std::max(levels, 1.0) : std::min(levels, 1.0);
    return Estimate{shift->value - ratio * usual->value, shift->variance + ratio * ratio * usual->variance};
  }

  // In standard errors, how clearly `own` moved in the direction of `sign`, both by itself and away from `others`.
  double ScoreOf(const Sides& own, const Sides& others, double sign, int32_t column) const {
    const std::optional<Estimate> gap = Gap(own, others);
    return gap ? std::min(sign * measure_->Shift(own)->Score(), sign * gap->Score()) / noise_.at(column) : 0;
  }

  // `own` is the change in the part's mean excess, times its later share of the weight. `mix` is the change in that
  // share, times how far its mean excess lay from the other rows'.
  Suspect Describe(const Part& part, const Sides& sides, const Sides& column) const {
    Suspect suspect{.cause = {.part = part, .gauge = gauge_, .sides = sides}};
    const double weight = WeightOf(sides.after.sums);
    if (const auto shift = measure_->Shift(sides)) suspect.own = shift->value * weight / WeightOf(run_.after.sums);
    if (const auto lead = Lead(sides, column)) suspect.mix = Growth(sides, column).value * lead->value;
    return suspect;
  }

  // Of the part's share of its column's weight. The column may lack some of the run's rows.
  static Estimate Growth(const Sides& sides, const Sides& column) {
    Estimate growth;
    const auto add = [&](double sign, const CellSums& own, const CellSums& all) {
      const double weight = WeightOf(all.sums);
      const double share = WeightOf(own.sums) / weight;
      const double inside = own.squares[kWeightByWeight];
      const double outside = all.squares[kWeightByWeight] - inside;
      growth.value += sign * share;
      growth.variance += (inside * (1 - share) * (1 - share) + outside * share * share) / weight / weight;
    };
    add(-1, sides.before, column.before);
    add(1, sides.after, column.after);
    return growth;
  }

  // By how much the part's mean excess lay above the others', or lies if the part is new.
  std::optional<Estimate> Lead(const Sides& sides, const Sides& column) const {
    std::optional<Estimate> own = measure_->Mean(sides.before);
    if (!own) own = measure_->Mean(sides.after);
    const std::optional<Estimate> others = measure_->Mean((column - sides).before);
    if (!own || !others || WeightOf(column.after.sums) <= 0) return std::nullopt;
    return Estimate{own->value - others->value, own->variance + others->variance};
  }

  static Sides Total(const std::map<Part, Sides>& parts) {
    Sides total;
    for (const auto& [part, sides] : parts) total = {total.before + sides.before, total.after + sides.after};
    return total;
  }

  // The parts of one column whose weight moved the metric. Other columns show the same change, only less sharply.
  Suspects FindMixes() const {
    Suspects best;
    for (const auto& [column, parts] : columns_) {
      const Sides total = Total(parts);
      Suspects found;
      for (const auto& [part, sides] : parts) {
        const std::optional<Estimate> lead = Lead(sides, total);
        if (!lead || std::abs(lead->Score()) < kClearScore) continue;
        Suspect suspect = Describe(part, sides, total);
        suspect.cause.effect = Effect::kMix;
        suspect.fit = Growth(sides, total).Score();
        suspect.score = std::abs(suspect.fit);
        // Of two parts that trade weight, the one that grew is named.
        if (suspect.fit > 0) suspect.score *= 1.01;
        if (suspect.score > bar_ && suspect.mix / shift_->value > kLeastMixShare) found.push_back(suspect);
      }
      if (found.empty()) continue;
      std::ranges::stable_sort(found, std::greater(), &Suspect::score);
      std::erase_if(found, [lead = found.front().fit](const Suspect& one) { return one.fit * lead < 0; });
      if (best.empty() || Outdoes(found.front(), best.front())) best = std::move(found);
    }
    KeepLargest(best);
    return best;
  }

  // A cross must be clearly sharper than a slice that holds it.
  bool Outdoes(const Suspect& one, const Suspect& other) const {
    const auto margin = [&](const Suspect& outer, const Suspect& inner) {
      return evidence_.contains(outer.cause.part, inner.cause.part) ? 1 : 0;
    };
    return one.score + margin(one, other) > other.score + margin(other, one);
  }

  // The parts whose own rows changed, and at least twice as much as the others.
  Suspects FindChanged(const Suspects& mixes) const {
    const double mixed = SumOf(mixes, &Suspect::mix);
    const double unmixed = shift_->value - mixed;
    Suspects all;
    for (const auto& [column, parts] : columns_) {
      const Sides total = Total(parts);
      std::map<std::pair<Effect, double>, Suspects> found;
      for (const auto& [part, sides] : parts) {
        Suspect suspect = Describe(part, sides, total);
        if (Judge(suspect)) found[{suspect.cause.effect, std::copysign(1.0, suspect.own)}].push_back(suspect);
      }
      for (auto& [kind, group] : found) {
        const auto [effect, sign] = kind;
        const double size = SumOf(group, &Suspect::size);
        // Inside a slice of another column, a change of the mix looks like one of the rows.
        const bool is_mix_elsewhere = !mixes.empty() && mixes.front().cause.part.column != column;
        if (is_mix_elsewhere && std::abs(mixed) > size / 2 && sign * unmixed < size / 2) continue;
        if (!IsEnough(effect, size, sign * unmixed)) continue;
        KeepLargest(group);
        all.insert(all.end(), group.begin(), group.end());
      }
    }
    // A fault may cancel most of what the model learns, and any slice's learning then covers the little that is left.
    double worst = 0;
    for (const Suspect& one : all) worst = std::max(worst, one.cause.effect == Effect::kWorse ? one.size() : 0);
    std::erase_if(all,
                  [&](const Suspect& one) { return one.cause.effect == Effect::kBetter && one.size() < 3 * worst; });
    return all;
  }

  // Whether parts of that size matter, when the run moved by `moved` in their direction.
  bool IsEnough(Effect effect, double size, double moved) const {
    if (effect == Effect::kBetter) return is_clear() && moved > 0 && size >= kLeastBetterShare * moved;
    const bool run_improved = gauge_ == Gauge::kCalibration && Miscalibration(run_.after) < Miscalibration(run_.before);
    return !is_clear() || run_improved || size >= kLeastWorseShare * moved;
  }

  // Fills in the effect, the score and the fit, unless it returns false.
  bool Judge(Suspect& suspect) const {
    Cause& cause = suspect.cause;
    const double sign = std::copysign(1.0, suspect.own);
    const Sides others = run_ - cause.sides;
    suspect.score = ScoreOf(cause.sides, others, sign, cause.part.column);
    if (suspect.score <= bar_) return false;
    if (gauge_ == Gauge::kNe) {
      cause.effect = sign > 0 ? Effect::kWorse : Effect::kBetter;
    } else if (Miscalibration(cause.sides.after) <= Miscalibration(cause.sides.before)) {
      return false;
    }
    const double gap = Gap(cause.sides, others)->value;
    if (gap / measure_->Shift(cause.sides)->value < (cause.effect == Effect::kWorse ? 0.5 : 0.75)) return false;
    if (IsMixOfCrosses(cause)) return false;
    const double share = WeightOf(cause.sides.after.sums) / WeightOf(run_.after.sums);
    suspect.fit = gap * gap * share * (1 - share);
    return true;
  }

  // Whether a slice moved because its crosses traded weight, rather than because they moved.
  bool IsMixOfCrosses(const Cause& cause) const {
    const double whole = measure_->Shift(cause.sides)->value;
    for (const auto& [column, parts] : columns_) {
      double weight = 0;
      double moved = 0;
      for (const auto& [part, sides] : parts) {
        const auto shift = evidence_.contains(cause.part, part) ? measure_->Shift(sides) : std::nullopt;
        if (!shift) continue;
        weight += WeightOf(sides.after.sums);
        moved += WeightOf(sides.after.sums) * shift->value;
      }
      if (weight > 0.9 * WeightOf(cause.sides.after.sums) && moved / weight / whole < 0.5) return true;
    }
    return false;
  }

  // Whether all that happened to a slice happened to one of its crosses.
  bool IsNarrowedBy(const Suspect& outer, const Suspect& inner) const {
    if (outer.own * inner.own <= 0 || !evidence_.contains(outer.cause.part, inner.cause.part)) return false;
    const double sign = std::copysign(1.0, outer.own);
    const int32_t column = inner.cause.part.column;
    const Sides remainder = outer.cause.sides - inner.cause.sides;
    if (ScoreOf(inner.cause.sides, remainder, sign, column) < 2) return false;
    return ScoreOf(remainder, run_ - outer.cause.sides, sign, column) < kClearScore;
  }

  // First the column that fits best, and then the others, each by its size. A slice comes before its crosses.
  Suspects Order(const Suspects& found) const {
    Suspects left;
    for (const Suspect& outer : found) {
      const auto narrows = [&](const Suspect& inner) { return IsNarrowedBy(outer, inner); };
      if (std::ranges::none_of(found, narrows)) left.push_back(outer);
    }
    const auto is_held = [&](const Suspect& inner) {
      return std::ranges::any_of(left, [&](const Suspect& outer) {
        return outer.own * inner.own > 0 && evidence_.contains(outer.cause.part, inner.cause.part);
      });
    };
    std::map<int32_t, double> fits;
    for (const Suspect& suspect : left) fits[suspect.cause.part.column] += is_held(suspect) ? 0 : suspect.fit;
    const auto best = std::ranges::max_element(fits, {}, [](const auto& entry) { return entry.second; });
    Suspects ordered;
    while (!left.empty() && ordered.size() < kMaxCauses) {
      const auto next = std::ranges::max_element(left, {}, [&](const Suspect& one) {
        return std::tuple(!is_held(one), one.cause.part.column == best->first, one.size());
      });
      ordered.push_back(*next);
      left.erase(next);
    }
    return ordered;
  }

  const Gauge gauge_;
  const Evidence& evidence_;
  const Columns& columns_;
  const Sides run_;
  const std::optional<Measure> measure_;
  std::optional<Estimate> shift_;  // The run's. Nothing can be said without it.
  double bar_ = 0;
  std::map<int32_t, double> noise_;  // By column, as a multiple of that of independent rows.
};

// Predictions that are all a little too high hardly move NE, and labels that go missing may even lower it.
bool IsPlainerInCalibration(const Suspects& of_ne, const Suspects& of_calibration, const Evidence& evidence) {
  if (of_calibration.empty() || of_ne.empty()) return of_ne.empty();
  const Suspect& ne = of_ne.front();
  const Suspect& calibration = of_calibration.front();
  if (ne.cause.effect == Effect::kMix || calibration.score <= ne.score) return false;
  constexpr double kBeyondDoubt = 8;
  return ne.cause.effect == Effect::kBetter || evidence.contains(calibration.cause.part, ne.cause.part) ||
         (ne.score < kBeyondDoubt && ne.cause.part != calibration.cause.part);
}

}  // namespace

Findings FindCauses(const Evidence& evidence) {
  const Columns columns = ByColumn(evidence.before, evidence.after);
  const Inquiry ne(Gauge::kNe, evidence, columns);
  const Inquiry calibration(Gauge::kCalibration, evidence, columns);
  const Suspects of_ne = ne.Run();
  const Suspects of_calibration = calibration.Run();
  Findings findings{.ne_is_clear = ne.is_clear(), .calibration_is_clear = calibration.is_clear()};
  for (const Suspect& suspect : IsPlainerInCalibration(of_ne, of_calibration, evidence) ? of_calibration : of_ne) {
    findings.causes.push_back(suspect.cause);
  }
  return findings;
}

bool IsClearChange(Gauge gauge, const Sides& sides) {
  const std::optional<Measure> measure = Measure::Create(gauge, sides);
  const std::optional<Estimate> shift = measure ? measure->Shift(sides) : std::nullopt;
  return shift && std::abs(shift->Score()) > kClearScore;
}

}  // namespace recmeter::server
