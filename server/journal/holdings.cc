#include "server/journal/holdings.h"

#include <optional>
#include <utility>

namespace recmeter::server {
namespace {

bool HasCountingEntries(const Timeline& timeline, const Stretch& stretch) {
  return stretch.has_memberless || timeline.HasCountingPlace(stretch);
}

// What serves every checkpoint from `margin_rows` before `place` on. Where the log does not reach that far it is all
// that there is, so that it soon does. Nothing if the log does not even reach `place`.
std::optional<Route> TailFrom(const Timeline& timeline, const Checkpoint& place, int64_t margin_rows) {
  const std::vector<Stretch>& stretches = timeline.stretches();
  std::optional<int64_t> reached;
  std::optional<size_t> start;
  std::optional<size_t> end;
  for (size_t i = stretches.size(); i-- > 0;) {
    const Stretch& border = stretches[i];
    if (border.IsHole() && HasCountingEntries(timeline, border)) break;
    if (!timeline.IsBefore(border, place)) continue;
    if (!reached) reached = border.position;
    if (!end && SaturatingAdd(border.position, margin_rows) <= *reached) end = i;
    if (!border.has_lifetime) continue;
    start = i;
    if (!end) continue;
    if (border.window_is_empty || SaturatingAdd(border.position, timeline.window_rows()) <= stretches[*end].position) {
      break;
    }
  }
  if (!start) return std::nullopt;
  Route tail{.start = *start, .end = end.value_or(*start)};
  for (size_t i = *start; i < stretches.size(); ++i) {
    if (HasCountingEntries(timeline, stretches[i])) tail.stretches.push_back(i);
  }
  return tail;
}

void HoldRoute(const Timeline& timeline, const Route& route, std::vector<Holding>& holdings) {
  const std::vector<Stretch>& stretches = timeline.stretches();
  const Checkpoint place = route.cut ? route.cut->checkpoint : kLastPlace;
  const auto need = [&](size_t i, bool is_edge) {
    holdings[i].is_needed = true;
    holdings[i].is_edge = holdings[i].is_edge || is_edge;
    holdings[i].ends.push_back(stretches[route.end].position);
  };
  holdings[route.start].is_start = holdings[route.end].is_end = true;
  need(route.start, /*is_edge=*/true);
  for (const size_t i : route.stretches) {
    need(i, i == route.end || (i + 1 < stretches.size() && !timeline.IsBefore(stretches[i + 1], place)));
  }
}

}  // namespace

std::vector<Holding> Hold(const Timeline& timeline, const Claims& claims) {
  const std::vector<Stretch>& stretches = timeline.stretches();
  std::vector<Holding> holdings(stretches.size());
  // The newest segment opens with a lifetime state and follows every cut, so there always is one.
  Route tail = TailFrom(timeline, kLastPlace, claims.margin_rows).value_or(Route{});
  const int64_t least_bytes = RowBytesOn(timeline, tail);
  for (const Claims::Laggard& laggard : claims.laggards) {
    std::optional<Route> longer = TailFrom(timeline, laggard.place, claims.margin_rows);
    if (longer && longer->start <= tail.start && RowBytesOn(timeline, *longer) - least_bytes <= laggard.most_bytes) {
      tail = *std::move(longer);
    }
  }
  HoldRoute(timeline, tail, holdings);
  std::vector<Checkpoint> places = timeline.checkpoints().kept;
  if (claims.fallback) places.push_back(*claims.fallback);
  for (const Checkpoint& place : places) {
    if (const std::optional<Route> route = timeline.RouteTo(CutAt(place))) HoldRoute(timeline, *route, holdings);
  }
  for (size_t i = 0; i < stretches.size(); ++i) {
    Holding& holding = holdings[i];
    holding.is_in_tail = i >= tail.start;
    holding.has_open_evaluation = stretches[i].evaluation_bytes > 0 && stretches[i].segment >= claims.evaluations_from;
    holding.is_needed = holding.is_needed || holding.has_open_evaluation || i + 1 == stretches.size();
  }
  return holdings;
}

Timeline WithoutUnneeded(Timeline timeline, const Claims& claims) {
  const std::vector<Holding> holdings = Hold(timeline, claims);
  std::vector<Stretch> left;
  for (size_t i = 0; i + 1 < holdings.size(); ++i) {
    const Stretch& stretch = timeline.stretches()[i];
    if (holdings[i].is_needed) {
      left.push_back(stretch);
      continue;
    }
    if (left.empty()) continue;
    Stretch hole = stretch.AsHole();
    std::erase_if(hole.least, [&](const Checkpoint& place) { return !timeline.Counts(place); });
    if (left.back().IsHole() && !holdings[i].is_end) {
      left.back().Absorb(hole);
    } else {
      left.push_back(std::move(hole));
    }
  }
  timeline.Replace(0, holdings.size() - 1, left);
  return timeline;
}

int64_t RowBytesOn(const Timeline& timeline, const Route& route) {
  int64_t bytes = 0;
  for (const size_t i : route.stretches) bytes = SaturatingAdd(bytes, timeline.stretches()[i].row_bytes);
  return bytes;
}

int64_t BytesOf(const Timeline& timeline) {
  int64_t bytes = 0;
  for (const Stretch& stretch : timeline.stretches()) bytes += stretch.bytes;
  return bytes;
}

}  // namespace recmeter::server
