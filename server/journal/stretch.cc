#include "server/journal/stretch.h"

#include <algorithm>

#include "server/base/counting.h"

namespace recmeter::server {

void Stretch::Include(const Checkpoint& place) {
  const auto found = std::ranges::find(least, place.attempt, &Checkpoint::attempt);
  if (found == least.end()) {
    least.push_back(place);
  } else {
    *found = std::min(*found, place);
  }
}

void Stretch::Absorb(const Stretch& next) {
  rows = SaturatingAdd(rows, next.rows);
  row_bytes = SaturatingAdd(row_bytes, next.row_bytes);
  for (const Checkpoint& place : next.least) Include(place);
  has_memberless = has_memberless || next.has_memberless;
}

Stretch Stretch::AsHole() const {
  return {.segment = segment,
          .position = position,
          .furthest = furthest,
          .window_is_empty = window_is_empty,
          .least = least,
          .has_memberless = has_memberless};
}

}  // namespace recmeter::server
