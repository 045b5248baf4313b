#include "tests/engine/oracle.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace recmeter::oracle {
namespace {

struct Example {
  float prediction;
  float label;
  float weight;

  long double Positive() const { return static_cast<long double>(weight) * label; }
  long double Negative() const { return static_cast<long double>(weight) * (1.0L - label); }
};

Example ExampleAt(const Rows& rows, size_t i) {
  return {rows.predictions[i], rows.labels[i], rows.weights.empty() ? 1.0F : rows.weights[i]};
}

bool InUnitInterval(float value) { return value >= 0 && value <= 1; }

bool Suits(Kind kind, float prediction) {
  if (kind == Kind::kProbability) return InUnitInterval(prediction);
  return kind == Kind::kLogit ? std::isfinite(prediction) : !std::isnan(prediction);
}

// Calls `visit(index, example)` for each row that counts.
template <typename Visit>
InvalidCounts ForEachExample(const Rows& rows, const Visit& visit) {
  InvalidCounts invalid;
  for (size_t i = 0; i < rows.predictions.size(); ++i) {
    const Example example = ExampleAt(rows, i);
    if (example.weight == 0) continue;
    if (!std::isfinite(example.weight) || example.weight < 0) {
      ++invalid.weight;
    } else if (!Suits(rows.kind, example.prediction)) {
      ++invalid.prediction;
    } else if (!InUnitInterval(example.label)) {
      ++invalid.label;
    } else {
      visit(i, example);
    }
  }
  return invalid;
}

std::optional<double> Ratio(long double numerator, long double denominator) {
  if (denominator == 0) return std::nullopt;
  return static_cast<double>(numerator / denominator);
}

std::optional<double> SortedAuc(std::vector<Example>& examples) {
  std::sort(examples.begin(), examples.end(), [](Example a, Example b) { return a.prediction < b.prediction; });
  long double positive = 0;
  long double negative = 0;
  long double ordered = 0;
  for (size_t i = 0; i < examples.size();) {
    long double tied_positive = 0;
    long double tied_negative = 0;
    for (const float score = examples[i].prediction; i < examples.size() && examples[i].prediction == score; ++i) {
      tied_positive += examples[i].Positive();
      tied_negative += examples[i].Negative();
    }
    ordered += tied_positive * (negative + tied_negative / 2);
    positive += tied_positive;
    negative += tied_negative;
  }
  return Ratio(ordered, positive * negative);
}

double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

}  // namespace

std::optional<double> Auc(const Rows& rows) {
  std::vector<Example> examples;
  examples.reserve(rows.predictions.size());
  ForEachExample(rows, [&](size_t, Example example) { examples.push_back(example); });
  return SortedAuc(examples);
}

Values AdditiveMetrics(const Rows& rows) {
  long double positive = 0;
  long double negative = 0;
  long double predicted = 0;
  long double loss = 0;
  ForEachExample(rows, [&](size_t, Example example) {
    const double p = example.prediction;
    positive += example.Positive();
    negative += example.Negative();
    if (rows.kind == Kind::kLogit) {
      predicted += example.weight / (1 + std::exp(-p));
      loss += example.Positive() * Softplus(-p) + example.Negative() * Softplus(p);
    } else {
      const double clamped = std::clamp(p, 1e-12, 1 - 1e-12);
      predicted += example.weight * p;
      loss -= example.Positive() * std::log(clamped) + example.Negative() * std::log1p(-clamped);
    }
  });
  // The loss of always predicting the base rate.
  const long double base_loss = positive > 0 && negative > 0 ? positive * std::log1p(negative / positive) +
                                                                   negative * std::log1p(positive / negative)
                                                             : 0;
  return {{"log_loss", Ratio(loss, positive + negative)},
          {"ne", Ratio(loss, base_loss)},
          {"calibration", Ratio(predicted, positive)},
          {"ctr", Ratio(positive, positive + negative)}};
}

Values GroupedMetrics(const Rows& rows) {
  std::vector<std::pair<int64_t, Example>> keyed;
  ForEachExample(rows, [&](size_t i, Example example) { keyed.emplace_back(rows.keys[i], example); });
  std::sort(keyed.begin(), keyed.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  double groups = 0;
  double valid_groups = 0;
  long double auc_sum = 0;
  long double weighted_auc_sum = 0;
  long double weight_sum = 0;
  for (size_t i = 0; i < keyed.size(); ++groups) {
    std::vector<Example> group;
    long double weight = 0;
    for (const int64_t key = keyed[i].first; i < keyed.size() && keyed[i].first == key; ++i) {
      group.push_back(keyed[i].second);
      weight += keyed[i].second.weight;
    }
    const std::optional<double> auc = SortedAuc(group);
    if (!auc.has_value()) continue;
    ++valid_groups;
    auc_sum += *auc;
    weighted_auc_sum += weight * *auc;
    weight_sum += weight;
  }
  return {{"grouped_auc", Ratio(auc_sum + (groups - valid_groups) / 2, groups)},
          {"grouped_auc_valid", Ratio(auc_sum, valid_groups)},
          {"grouped_auc_weighted", Ratio(weighted_auc_sum, weight_sum)},
          {"groups", groups},
          {"valid_groups", valid_groups}};
}

std::array<int64_t, 6> CountStandings(const Rows& rows) {
  std::array<int64_t, 6> counts{};
  for (size_t i = 0; i < rows.predictions.size(); ++i) {
    const auto [prediction, label, weight] = ExampleAt(rows, i);
    if (weight == 0 || std::isnan(label) || label == -100) continue;
    if (!std::isfinite(weight) || weight < 0) {
      ++counts[1];
    } else if (!Suits(rows.kind, prediction)) {
      ++counts[std::isfinite(prediction) ? 3 : 2];
    } else {
      ++counts[InUnitInterval(label) ? 0 : std::isfinite(label) ? 4 : 5];
    }
  }
  return counts;
}

InvalidCounts CountInvalid(const Rows& rows) {
  return ForEachExample(rows, [](size_t, Example) {});
}

}  // namespace recmeter::oracle
