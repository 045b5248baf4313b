#pragma once

// The metrics, straight from their definitions. It shares nothing with the engines that it judges.

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

namespace recmeter::oracle {

enum class Kind : uint8_t { kProbability, kLogit, kScore };

// One task's rows as they were sent, ignored ones included.
struct Rows {
  Kind kind = Kind::kProbability;
  std::span<const float> predictions;
  std::span<const float> labels;
  std::span<const float> weights;  // Empty means 1.
  std::span<const int64_t> keys;   // For GroupedMetrics only.
};

// By metric name. An undefined value is nullopt.
using Values = std::map<std::string, std::optional<double>>;

// Sorts a copy of the rows, 12 bytes each.
std::optional<double> Auc(const Rows& rows);

// log_loss, ne, calibration and ctr. Not for Kind::kScore.
Values AdditiveMetrics(const Rows& rows);

// grouped_auc, grouped_auc_valid, grouped_auc_weighted, groups and valid_groups.
Values GroupedMetrics(const Rows& rows);

struct InvalidCounts {
  int64_t weight = 0;
  int64_t prediction = 0;
  int64_t label = 0;
};

// Of the rows that have a weight and a label, how many count; have a bad weight; a prediction that is not finite; one
// that is otherwise invalid; a finite label that is invalid; and an infinite one.
std::array<int64_t, 6> CountStandings(const Rows& rows);

InvalidCounts CountInvalid(const Rows& rows);

}  // namespace recmeter::oracle
