#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <system_error>
#include <thread>
#include <vector>

#include "metrics/carver.h"

namespace recmeter::cpu {

// Calls `work(i)` for each i below `count` on up to `threads` threads, the caller's among them, and waits for all.
template <typename Work>
void ParallelFor(int64_t count, int threads, const Work& work) {
  if (threads <= 1 || count <= 1) {
    for (int64_t i = 0; i < count; ++i) work(i);
    return;
  }
  std::atomic<int64_t> next = 0;
  const auto drain = [&] {
    for (int64_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::jthread> helpers;
  for (int64_t started = 1; started < std::min<int64_t>(threads, count); ++started) {
    try {
      helpers.emplace_back(drain);
    } catch (const std::system_error&) {
      break;  // The system has no more threads to give, so those that started do all the work.
    }
  }
  drain();
}

// How many of `threads` are worth starting for one pass over `rows` rows.
inline int ThreadsFor(int64_t rows, int threads) {
  constexpr int64_t kLeastRowsPerThread = 65'536;
  return static_cast<int>(std::clamp<int64_t>(rows / kLeastRowsPerThread, 1, threads));
}

// The same for a pass that takes only a few nanoseconds a row.
inline int ThreadsForLightPass(int64_t rows, int threads) { return ThreadsFor(rows / 8, threads); }

// Passes over rows go piece by piece. The pieces do not depend on the number of threads, so neither does any sum.
inline constexpr int64_t kPieceRows = 16'384;

inline int64_t PieceCount(int64_t rows) { return DivideUp(rows, kPieceRows); }

struct Piece {
  int64_t index;
  int64_t begin;
  int64_t end;
};

template <typename Work>
void ForEachPiece(int64_t rows, int threads, const Work& work) {
  ParallelFor(PieceCount(rows), ThreadsFor(rows, threads),
              [&](int64_t index) { work(Piece{index, index * kPieceRows, std::min(rows, (index + 1) * kPieceRows)}); });
}

// Calls `work(thread, i)` for each i below `count`. No two calls that overlap have the same `thread`, which is below
// `threads`.
template <typename Work>
void ForEachJob(int64_t count, int threads, const Work& work) {
  std::atomic<int64_t> next = 0;
  ParallelFor(threads, threads, [&](int64_t thread) {
    for (int64_t i = next++; i < count; i = next++) work(static_cast<int>(thread), i);
  });
}

// Gives each thread one run of the rows, for passes whose result does not depend on where they are cut.
template <typename Work>
void ForEachShare(int64_t rows, int threads, const Work& work) {
  ParallelFor(threads, threads,
              [&](int64_t index) { work(Piece{index, rows * index / threads, rows * (index + 1) / threads}); });
}

}  // namespace recmeter::cpu
