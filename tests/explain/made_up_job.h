#pragma once

// Seeded training jobs, as the sums that a history would have of them.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/explain/causes.h"

namespace recmeter::server {

inline constexpr int32_t kCountry = 0;
inline constexpr int32_t kDevice = 1;
inline constexpr int32_t kCross = 2;
inline constexpr int64_t kMostDevices = 4;

inline Part CrossOf(int64_t country, int64_t device) { return {kCross, country * kMostDevices + device}; }

enum class Weighting : uint8_t { kNone, kLogNormal, kSampledNegatives };
enum class Damage : uint8_t { kRandomPredictions, kShiftedLogits, kInvertedFeatures, kFlippedLabels, kLostLabels };

// Several times as fast as the standard library's distributions, and the same with every library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed * 0x9e3779b97f4a7c15) {}

  double Uniform();
  // Nearly normal, with a variance of 1.
  double Bell();
  int64_t Below(int64_t count) { return static_cast<int64_t>(Uniform() * static_cast<double>(count)); }
  int64_t Pick(const std::vector<double>& shares);

 private:
  uint64_t state_;
};

// Steps 1 to 40. Whatever happens to it, happens in the last 20.
struct MadeUpJob {
  // Draws all but the `faulty` part and the mix from the seed.
  explicit MadeUpJob(uint64_t seed_of_job);

  // A rank, or a slice with at least 3% of the rows.
  Part DrawPart(int32_t column);

  Findings Explain();
  std::string Describe(const Findings& findings) const;

  uint64_t seed;
  Dice dice;
  int ranks;
  std::vector<double> countries;             // Their shares of the rows.
  std::vector<std::vector<double>> devices;  // The same within each country.
  std::vector<double> country_logits;
  std::vector<double> device_logits;
  double base_logit;
  Weighting weighting;
  bool learns;
  // How far each rank's logits stray from step to step, as those of a batch of a few users do.
  double jitter;
  Damage damage;

  std::optional<Part> faulty;
  bool recovers = false;  // The damage is in the first 20 steps instead.
  int64_t growing_country = 0;
  double growth = 1;
};

}  // namespace recmeter::server
