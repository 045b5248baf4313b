#pragma once

// Which ranks and slices changed a task's NE or calibration. docs/analysis.md states the rules for users.

#include <cstdint>
#include <functional>
#include <vector>

#include "server/explain/measure.h"
#include "server/model/interval.h"

namespace recmeter::server {

inline constexpr size_t kMaxCauses = 20;

enum class Effect : uint8_t { kWorse, kBetter, kMix };

struct Cause {
  Part part;
  Effect effect = Effect::kWorse;
  Gauge gauge = Gauge::kNe;
  Sides sides;
  // Of the run's change, or of this part's if that is larger. Negative if the run clearly went the other way.
  double own_share = 0;
  double mix_share = 0;

  double share() const { return own_share + mix_share; }
};

struct Findings {
  // Whether the run's metric changed by more than noise.
  bool ne_is_clear = false;
  bool calibration_is_clear = false;
  std::vector<Cause> causes;  // The likeliest first.
};

struct Evidence {
  const Breakdown& before;
  const Breakdown& after;
  // Some consecutive intervals from before the change. They show whether rows vary more than independent ones would.
  std::vector<const Breakdown*> earlier;
  // Whether the first is a slice that holds all the rows of the second, as "a=1" does of "a=1*b=2".
  std::function<bool(const Part&, const Part&)> contains;
  // How many tasks the run has. Each is a further chance of a false alarm.
  size_t tasks = 1;
};

Findings FindCauses(const Evidence& evidence);

// Whether the metric is defined on both sides, and changed by more than independent rows would explain.
bool IsClearChange(Gauge gauge, const Sides& sides);

}  // namespace recmeter::server
