#include "tests/explain/made_up_job.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "absl/strings/str_format.h"
#include "server/explain/periods.h"

namespace recmeter::server {
namespace {

constexpr int64_t kStepRows = 4096;
constexpr Steps kLaterSteps = {21, 40};

bool Holds(const Part& outer, const Part& inner) {
  return inner.column == kCross && ((outer.column == kCountry && outer.value == inner.value / kMostDevices) ||
                                    (outer.column == kDevice && outer.value == inner.value % kMostDevices));
}

std::vector<double> AsShares(std::vector<double> weights) {
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (double& weight : weights) weight /= sum;
  return weights;
}

Breakdown SumStep(MadeUpJob& job, int64_t step) {
  const bool is_later = step >= kLaterSteps.first;
  std::vector<double> shares = job.countries;
  if (is_later) shares[job.growing_country] *= job.growth;
  shares = AsShares(shares);
  Dice& dice = job.dice;
  const double learned = job.learns ? 1 - 0.7 * std::exp(static_cast<double>(-step) / 40) : 1;

  Breakdown sums;
  std::vector<CellSums> crosses(job.countries.size() * kMostDevices);
  for (int rank = 0; rank < job.ranks; ++rank) {
    const Part sender{Part::kRanks, rank, 1};
    const double stray = job.jitter * dice.Bell();
    CellSums of_rank{};
    for (int64_t row = 0; row < kStepRows / job.ranks; ++row) {
      const int64_t country = dice.Pick(shares);
      const int64_t device = dice.Pick(job.devices[country]);
      const Part cross = CrossOf(country, device);
      const double features = job.country_logits[country] + job.device_logits[device] + dice.Bell();
      bool label = dice.Uniform() * (1 + std::exp(-job.base_logit - features - stray)) < 1;
      double logit = job.base_logit + learned * features;
      if (job.faulty && is_later != job.recovers &&
          (job.faulty == sender || job.faulty == cross || Holds(*job.faulty, cross))) {
        if (job.damage == Damage::kRandomPredictions) logit = 1.5 * dice.Bell();
        if (job.damage == Damage::kShiftedLogits) logit += 1.2;
        if (job.damage == Damage::kInvertedFeatures) logit = job.base_logit - features;
        if (job.damage == Damage::kFlippedLabels) label = label != (dice.Uniform() < 0.2);
        if (job.damage == Damage::kLostLabels) label = false;
      }
      double weight = job.weighting == Weighting::kLogNormal ? std::exp(0.8 * dice.Bell()) : 1;
      if (job.weighting == Weighting::kSampledNegatives && !label) {
        if (dice.Uniform() > 0.25) continue;
        weight = 4;
      }
      const CellSums terms = CellTerms(LogitTerms(logit, weight, {label ? weight : 0, label ? 0 : weight}));
      of_rank = of_rank + terms;
      CellSums& of_cross = crosses[cross.value];
      of_cross = of_cross + terms;
    }
    sums.Add({.all = {of_rank}, .parts = {{sender, {of_rank}}}});
  }
  for (const CellSums& cell : crosses) {
    if (cell.rows == 0) continue;
    const Part cross{kCross, &cell - crosses.data()};
    sums.Add({.parts = {{{kCountry, cross.value / kMostDevices}, {cell}},
                        {{kDevice, cross.value % kMostDevices}, {cell}},
                        {cross, {cell}}}});
  }
  return sums;
}

std::string Spell(const Part& part) {
  constexpr std::array kNames = {"rank", "country", "device", "cross"};
  return absl::StrFormat("%s=%d", kNames[part.column + 1], part.value);
}

}  // namespace

double Dice::Uniform() {
  state_ = state_ * 6364136223846793005 + 1442695040888963407;
  return static_cast<double>((state_ ^ (state_ >> 29)) >> 11) * 0x1p-53;
}

double Dice::Bell() { return 2 * (Uniform() + Uniform() + Uniform()) - 3; }

int64_t Dice::Pick(const std::vector<double>& shares) {
  int64_t picked = 0;
  for (double left = Uniform(); picked + 1 < std::ssize(shares) && left >= shares[picked];) left -= shares[picked++];
  return picked;
}

MadeUpJob::MadeUpJob(uint64_t seed_of_job)
    : seed(seed_of_job),
      dice(seed),
      ranks(2 << dice.Below(4)),
      base_logit(-3.5 + 3 * dice.Uniform()),
      weighting(static_cast<Weighting>(dice.Below(3))),
      learns(dice.Below(2) == 0),
      jitter(dice.Below(4) == 0 ? 0.2 : 0),
      damage(static_cast<Damage>(dice.Below(5))) {
  country_logits.resize(3 + dice.Below(20));
  device_logits.resize(2 + dice.Below(kMostDevices - 1));
  for (double& own : device_logits) own = 0.5 * dice.Bell();
  for (double& own : country_logits) {
    own = 0.5 * dice.Bell();
    countries.push_back(1 / static_cast<double>(countries.size() + 1));
    std::vector<double> weights(device_logits.size());
    for (double& weight : weights) weight = 1 + 3 * dice.Uniform();
    devices.push_back(AsShares(weights));
  }
  countries = AsShares(countries);
}

Part MadeUpJob::DrawPart(int32_t column) {
  if (column == Part::kRanks) return {column, dice.Below(ranks), 1};
  while (true) {
    const auto country = dice.Below(std::ssize(countries));
    const auto device = dice.Below(std::ssize(device_logits));
    if (column == kDevice) return {column, device};
    if (countries[country] * (column == kCross ? devices[country][device] : 1) < 0.03) continue;
    return column == kCross ? CrossOf(country, device) : Part{column, country};
  }
}

Findings MadeUpJob::Explain() {
  std::vector<Interval> intervals;
  for (int64_t step = 1; step <= kLaterSteps.last; ++step) {
    intervals.push_back({.steps = Steps{step, step}, .tasks = {{.sums = SumStep(*this, step)}}});
  }
  const Periods periods = ChoosePeriods({.steps = kLaterSteps}, 0, intervals, {}).value().value();
  return FindCauses({periods.before.sums, periods.after.sums, periods.earlier, Holds});
}

std::string MadeUpJob::Describe(const Findings& findings) const {
  std::string text = absl::StrFormat("seed %d, %d ranks, logit %.1f, weighting %d, learns %d, jitter %.1f", seed, ranks,
                                     base_logit, static_cast<int>(weighting), learns, jitter);
  if (growth != 1) absl::StrAppendFormat(&text, ", country=%d grows", growing_country);
  if (faulty) absl::StrAppendFormat(&text, ", damage %d in %s", static_cast<int>(damage), Spell(*faulty));
  for (const Cause& cause : findings.causes) {
    absl::StrAppendFormat(&text, "; %s effect %d gauge %d share %.2f", Spell(cause.part),
                          static_cast<int>(cause.effect), static_cast<int>(cause.gauge), cause.share());
  }
  return text + "\n";
}

}  // namespace recmeter::server
