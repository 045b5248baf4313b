#include "metrics/cpu/host_rows.h"

#include <memory>

#include "metrics/cpu/executor.h"
#include "metrics/passes/refine.h"
#include "metrics/passes/sessions.h"

namespace recmeter {

HostRows HostRows::Session(TaskKind kind, uint64_t id) const {
  HostRows session;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (ids[i] != id || StandingOf(kind, rows[i]) == Standing::kAbsent) continue;
    session.rows.push_back(rows[i]);
    if (!scores.empty()) session.scores.push_back(scores[i]);
  }
  session.ids.assign(session.rows.size(), id);
  return session;
}

void HostRows::FillScores(TaskKind kind) {
  for (size_t i = scores.size(); i < rows.size(); ++i) scores.push_back(ValueOfPrediction(kind, rows[i].prediction));
}

void HostRows::Append(TaskKind kind, const HostRows& more) {
  if (!more.scores.empty()) FillScores(kind);
  rows.insert(rows.end(), more.rows.begin(), more.rows.end());
  ids.insert(ids.end(), more.ids.begin(), more.ids.end());
  scores.insert(scores.end(), more.scores.begin(), more.scores.end());
  if (!scores.empty()) FillScores(kind);
}

Sums HostRows::Sum(const Accumulator& accumulator) const {
  const auto n = static_cast<uint32_t>(rows.size());
  Sums sums{};
  const auto pass = [&](cpu::Executor& x) {
    uint32_t* ranks = nullptr;
    if (!scores.empty()) {
      ranks = x.Take<uint32_t>(n);
      Narrow(x, n, [&](uint32_t i) { return WideKey(scores[i]); }, ranks);
    }
    SumRankedBatch(x, accumulator, {accumulator.kind, rows.data(), &n, ranks}, ids.data(), n, &sums);
  };
  cpu::Executor sizer;
  pass(sizer);
  const auto scratch = std::make_unique_for_overwrite<std::byte[]>(sizer.bytes());
  cpu::Executor executor(scratch.get());
  pass(executor);
  return sums;
}

}  // namespace recmeter
