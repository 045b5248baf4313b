#pragma once

#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

namespace recmeter::client {

// Calls `work` with each number below `count`, side by side, so that a daemon that is silent holds up no other.
inline void InParallel(size_t count, const std::function<void(size_t)>& work) {
  std::vector<std::jthread> threads;
  for (size_t index = 1; index < count; ++index) threads.emplace_back(work, index);
  if (count > 0) work(0);
}

}  // namespace recmeter::client
