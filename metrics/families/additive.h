#pragma once

// The additive metrics. An entry has up to four per-row terms, which both engines compile and sum over each scope, and
// the metrics that are formulas of those sums. Terms is called for the rows that count or, if the entry has
// kSeesIgnoredRows, for all. A new entry takes the next number; the numbers are stored, so none may change.

#include <vector>

#include "metrics/example.h"
#include "metrics/formulas.h"

namespace recmeter {

template <int Number>
struct Additive {};

template <>
struct Additive<0> {
  RECMETER_HOST_DEVICE static Sums Terms(const Example& e, const Accumulator& /*a*/) {
    return {{e.w(), e.w() * e.y(), e.w() * e.p(), 1.0}};
  }
  static std::vector<Metric> Metrics() {
    const auto label = [](const Source& s) { return Ratio(s[1], s[0]); };
    const auto calibration = [](const Source& s) { return Ratio(s[2], s[1], s[0] > 0.0 ? kNoPositives : kNoWeight); };
    return {
        {"calibration", "", kRegression, calibration, {}, "", {}, 0, "serving_calibration"},
        {"ctr", "", kRegression, label},
        {"label_average", "mean label", kNumeric, label, {}, "", {}, 0, "average"},
        {"prediction_average",
         "mean prediction",
         kNumeric,
         [](const Source& s) { return Ratio(s[2], s[0]); },
         {},
         "",
         {},
         0,
         "average weighted_avg"},
        {"sum_weights", "sum of the weights", kNumeric, [](const Source& s) -> Value { return s[0]; }},
        {"num_positive_samples", "weighted sum of the labels", kNumeric, [](const Source& s) -> Value { return s[1]; }},
        {"weighted_sum_predictions", "weighted sum of the predictions", kNumeric,
         [](const Source& s) -> Value { return s[2]; }},
        {"total_examples",
         "how many rows count",
         kNumeric,
         [](const Source& s) -> Value { return static_cast<int64_t>(s[3]); },
         {},
         "",
         {},
         0,
         "serving_ne serving_calibration"},
    };
  }
};

template <>
struct Additive<1> {
  RECMETER_HOST_DEVICE static Sums Terms(const Example& e, const Accumulator& /*a*/) {
    Sums sums = RowTerms(e.kind, e.row);
    sums.term[kLoss] = e.y() * RowTerms(e.kind, {e.row.prediction, 1.0F, e.row.weight}).term[kLoss];
    return sums;
  }
  static std::vector<Metric> Metrics() {
    return {{"ne_positive", "NE with only the loss of the positives", kBinary,
             [](const Source& s) { return NormalizedEntropy(s.sums); }}};
  }
};

template <>
struct Additive<2> {
  static constexpr bool kSeesIgnoredRows = true;
  RECMETER_HOST_DEVICE static Sums Terms(const Example& e, const Accumulator& /*a*/) {
    const Row row = {e.row.prediction, e.row.label, 1.0F};
    return Classify(e.kind, row) == RowState::kCounts ? RowTerms(e.kind, row) : Sums{};
  }
  static std::vector<Metric> Metrics() {
    return {{"unweighted_ne", "NE with every weight 1", kBinary,
             [](const Source& s) { return NormalizedEntropy(s.sums); }}};
  }
};

template <>
struct Additive<3> {
  RECMETER_HOST_DEVICE static Sums Terms(const Example& e, const Accumulator& a) {
    const Mass mass = MassOf({e.row.label, e.row.weight});
    if (e.kind == TaskKind::kLogit) return LogitTerms(e.row.prediction + log(a.number), e.w(), mass);
    return ProbabilityTerms(e.p() / (e.p() + (1.0 - e.p()) / a.number), e.w(), mass);
  }
  static std::vector<Metric> Metrics() {
    constexpr std::string_view kArguments = "coefficient=1";
    return {
        {"recalibrated_ne",
         "NE after multiplying the odds by the coefficient",
         kBinary,
         [](const Source& s) { return NormalizedEntropy(s.sums); },
         {},
         kArguments},
        {"recalibrated_log_loss",
         "the same for the log loss",
         kBinary,
         [](const Source& s) { return LogLoss(s.sums); },
         {},
         kArguments},
        {"recalibrated_calibration",
         "the same for calibration",
         kBinary,
         [](const Source& s) { return Calibration(s.sums); },
         {},
         kArguments},
    };
  }
};

template <>
struct Additive<4> {
  static constexpr bool kSeesIgnoredRows = true;
  RECMETER_HOST_DEVICE static Sums Terms(const Example& e, const Accumulator& /*a*/) {
    return {{e.row.label != e.row.label && e.w() > 0.0 && IsFinite(e.w()) ? e.w() : 0.0}};
  }
  static std::vector<Metric> Metrics() {
    return {{"num_missing_labels", "the weight of the rows whose label is NaN", kNumeric,
             [](const Source& s) -> Value { return s[0]; }}};
  }
};

// A threshold is rounded as a prediction of the same digits would be, whether that came as a float32 or a float64.
RECMETER_HOST_DEVICE inline bool Reaches(const Example& e, double threshold) {
  if (e.kind == TaskKind::kLogit) return e.p() >= threshold;
  const bool folds = e.kind == TaskKind::kProbability && threshold > 0.5 && threshold <= 1.0;
  return e.p() >= static_cast<float>(threshold) || (folds && e.row.prediction >= Folded(threshold));
}

template <>
struct Additive<5> {
  RECMETER_HOST_DEVICE static Sums Terms(const Example& e, const Accumulator& a) {
    const double called = Reaches(e, a.number) ? 1.0 : 0.0;
    return {{e.w(), called == e.y() ? e.w() : 0.0}};
  }
  static std::vector<Metric> Metrics() {
    return {{"accuracy",
             "share of the rows called rightly",
             kNumeric,
             [](const Source& s) { return Ratio(s[1], s[0]); },
             {},
             "threshold=0.5"}};
  }
};

template <>
struct Additive<6> {
  RECMETER_HOST_DEVICE static Sums Terms(const Example& e, const Accumulator& a) {
    const double called = Reaches(e, a.number) ? e.w() : 0.0;
    return {{e.w(), called * e.y(), called, e.w() * e.y()}};
  }
  static std::vector<Metric> Metrics() {
    return {
        {"precision",
         "share of positives among the rows called positive",
         kNumeric,
         [](const Source& s) { return Ratio(s[1], s[2], s[0] > 0.0 ? kNoPredictedPositives : kNoWeight); },
         {},
         "threshold=0.5"},
        {"recall",
         "share of the positives that are called positive",
         kNumeric,
         [](const Source& s) { return Ratio(s[1], s[3], s[0] > 0.0 ? kNoPositives : kNoWeight); },
         {},
         "threshold=0.5"},
    };
  }
};

template <>
struct Additive<7> {
  RECMETER_HOST_DEVICE static Sums Terms(const Example& e, const Accumulator& /*a*/) {
    const double error = e.y() - e.p();
    return {{e.w(), e.w() * fabs(error), e.w() * error * error, e.w() * (e.y() - 1.0) * (e.y() - 1.0)}};
  }
  static Value Nmse(const Source& s) { return Ratio(s[2], s[3], s[0] > 0.0 ? kNoBaselineError : kNoWeight); }
  static std::vector<Metric> Metrics() {
    return {
        {"mae",
         "mean absolute error",
         kNumeric,
         [](const Source& s) { return Ratio(s[1], s[0]); },
         {},
         "",
         {},
         kRegression},
        {"mse",
         "mean squared error",
         kNumeric,
         [](const Source& s) { return Ratio(s[2], s[0]); },
         {},
         "",
         {},
         kRegression},
        {"rmse",
         "root of the mean squared error",
         kNumeric,
         [](const Source& s) { return Root(Ratio(s[2], s[0])); },
         {},
         "",
         {},
         kRegression},
        {"nmse", "squared error over that of always predicting 1", kNumeric, Nmse},
        {"nrmse", "root of nmse", kNumeric, [](const Source& s) { return Root(Nmse(s)); }},
    };
  }
};

template <>
struct Additive<8> {
  RECMETER_HOST_DEVICE static Sums Terms(const Example& e, const Accumulator& /*a*/) {
    const double error = e.y() - e.p();
    return {{e.w(), e.w() * e.y(), e.w() * e.y() * e.y(), e.w() * error * error}};
  }
  static Value RSquared(const Source& s) {
    if (s[0] == 0.0) return kNoWeight;
    const double variation = s[2] - s[1] * (s[1] / s[0]);
    if (variation <= 1e-13 * s[2]) return kNoBaselineError;  // So little is rounding.
    return 1.0 - s[3] / variation;
  }
  static std::vector<Metric> Metrics() {
    return {
        {"r_squared", "share of the labels' variance that is explained", kNumeric, RSquared, {}, "", {}, kRegression}};
  }
};

template <>
struct Additive<9> {
  static constexpr bool kSeesIgnoredRows = true;
  RECMETER_HOST_DEVICE static Sums Terms(const Example& e, const Accumulator& a) {
    const double weight = (a.flags & kWeighted) != 0 ? e.w() : 1.0;
    if (!(weight > 0.0 && IsFinite(weight) && IsFinite(e.FloatInput()))) return {};
    return {{weight, weight * e.FloatInput()}};
  }
  static std::vector<Metric> Metrics() {
    return {{"tensor_weighted_avg",
             "mean of an input",
             kAnyKind,
             [](const Source& s) { return Ratio(s[1], s[0]); },
             {},
             "input weighted=true"}};
  }
};

template <>
struct Additive<10> {
  RECMETER_HOST_DEVICE static Sums Terms(const Example& e, const Accumulator& a) {
    const auto placing = static_cast<uint32_t>(e.row.prediction);
    return {{e.w(), e.w() * ShareOfPlaces(a.count + 1, placing / kPlacingScale, placing % kPlacingScale)}};
  }
  static std::vector<Metric> Metrics() {
    constexpr Kinds kKinds = KindBit(TaskKind::kMulticlass);
    return {{"multiclass_recall",
             "for each k, the share whose class is among the k+1 best scored",
             kKinds,
             [](const Source& s) { return Ratio(s[1], s[0]); },
             {},
             "",
             {},
             kKinds,
             "",
             Per::kClass}};
  }
};

template <>
struct Additive<11> {
  RECMETER_HOST_DEVICE static Sums Terms(const Example& e, const Accumulator& a) {
    const double called = (static_cast<uint32_t>(e.row.prediction) >> a.count & 1) * e.w();
    return {{e.w(), called * (static_cast<uint32_t>(e.row.label) >> a.count & 1), called}};
  }
  static std::vector<Metric> Metrics() {
    constexpr Kinds kKinds = KindBit(TaskKind::kMultilabel);
    return {{"multi_label_precision",
             "the precision of each label",
             kKinds,
             [](const Source& s) { return Ratio(s[1], s[2], s[0] > 0.0 ? kNoPredictedPositives : kNoWeight); },
             {},
             "",
             {},
             kKinds,
             "",
             Per::kClass}};
  }
};

// The terms of the accumulator's entry.
template <int Number = 0>
RECMETER_HOST_DEVICE Sums AdditiveTerms(const Example& example, const Accumulator& accumulator) {
  if constexpr (requires { Additive<Number>::Terms(example, accumulator); }) {
    if (static_cast<int>(accumulator.recipe) != Number) return AdditiveTerms<Number + 1>(example, accumulator);
    constexpr bool kSeesIgnoredRows = requires { Additive<Number>::kSeesIgnoredRows; };
    if (kSeesIgnoredRows || example.Counts()) return Additive<Number>::Terms(example, accumulator);
  }
  return {};
}

}  // namespace recmeter
