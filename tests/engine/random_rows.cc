#include "tests/engine/random_rows.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

namespace recmeter::test {
namespace {

// A longer stream drifts further instead of more slowly.
constexpr int64_t kSlowestDriftRows = 146'000'000;

// In (0, 1), and the same with every standard library.
double Uniform(std::mt19937_64& random) { return (static_cast<double>(random() >> 12) + 0.5) * 0x1p-52; }

double Sigmoid(double logit) { return 1 / (1 + std::exp(-logit)); }

float Prediction(TaskKind kind, Scores scores, double logit, double progress) {
  if (scores == Scores::kFewLevels) logit = std::round(logit);
  if (scores == Scores::kDrifting) logit = logit / 8 + 6 * std::sin(9 * progress);
  if (scores == Scores::kAdjacent) return 0.25F + static_cast<float>(std::floor(Sigmoid(logit) * 9000)) * 0x1p-25F;
  const auto prediction = static_cast<float>(kind == TaskKind::kProbability ? Sigmoid(logit) : logit);
  if (scores != Scores::kBfloat16) return prediction;
  // Keeps 8 significant bits. GCC 12.2 optimises away a conditional mask of the low 16.
  int exponent = 0;
  const float fraction = std::frexp(prediction, &exponent);
  return std::ldexp(std::trunc(fraction * 256), exponent - 8);
}

// One to three faults, so that their order of blame and the mask's precedence are exercised too.
void Spoil(Row& row, std::mt19937_64& random) {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr std::array kWeights = {0.0F, 0.0F, 0.0F, -0.0F, -1.0F, kNan, kInfinity, -kInfinity};
  constexpr std::array kPredictions = {kNan, -kNan, kInfinity, -kInfinity, -0.5F, 1.5F};
  constexpr std::array kLabels = {kNan, -1.0F, 2.0F, kInfinity};
  const uint64_t faults = 1 + random() % 7;
  if ((faults & 1) != 0) row.weight = kWeights[random() % kWeights.size()];
  if ((faults & 2) != 0) row.prediction = kPredictions[random() % kPredictions.size()];
  if ((faults & 4) != 0) row.label = kLabels[random() % kLabels.size()];
}

TaskRows RandomTask(TaskKind kind, const StreamShape& shape, std::mt19937_64& random) {
  TaskRows task;
  std::array<double, 2> class_scale = {1, 1};
  for (int64_t i = 0; i < shape.rows; ++i) {
    const double quantile = Uniform(random);
    const double logit = std::log(quantile / (1 - quantile)) - 1;
    const bool positive = Uniform(random) < 0.1 + 0.5 * quantile;
    const double progress = static_cast<double>(i) / static_cast<double>(std::min(shape.rows, kSlowestDriftRows));
    Row row{Prediction(kind, shape.scores, logit, progress), positive ? 1.0F : 0.0F, 1.0F};
    if (Uniform(random) < shape.soft_label_share) row.label = static_cast<float>(Uniform(random));
    if (shape.weights == Weights::kWild && i % shape.phase_rows == 0) {
      for (double& scale : class_scale) scale = std::pow(10.0, 40 * Uniform(random) - 20);
    }
    if (shape.weights != Weights::kNone) {
      row.weight = static_cast<float>(class_scale[positive ? 1 : 0] * (0.1 + 2.9 * Uniform(random)));
    }
    if (Uniform(random) < shape.ignored_share) Spoil(row, random);
    task.predictions.push_back(row.prediction);
    task.labels.push_back(row.label);
    if (shape.weights != Weights::kNone || shape.ignored_share > 0) task.weights.push_back(row.weight);
  }
  return task;
}

}  // namespace

Rows RandomRows(const Plan& plan, const StreamShape& shape) {
  std::mt19937_64 random(shape.seed);
  Rows rows;
  for (const TaskPlan& task : plan.tasks) rows.tasks.push_back(RandomTask(task.kind, shape, random));
  for (int64_t i = 0; shape.groups > 0 && i < shape.rows; ++i) {
    const double draw = Uniform(random);
    const auto group = static_cast<uint64_t>(draw * draw * static_cast<double>(shape.groups));
    constexpr uint64_t kOddMultiplier = 0x9E3779B97F4A7C15U;  // Distinct groups keep distinct keys.
    rows.keys.push_back(static_cast<int64_t>(group * kOddMultiplier));
  }
  return rows;
}

}  // namespace recmeter::test
