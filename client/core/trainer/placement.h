#pragma once

// Which of several daemons has which of a run's tasks. The tasks of one daemon are a part of the run.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace recmeter::client {

// The distinct addresses of a list with commas, in order.
std::vector<std::string> SplitAddresses(std::string_view list);

// Each task's part, which is the place of its daemon in the list. `together` has a text for each task, and tasks with
// the same one, unless it is empty, share a part. No part is empty, so the last daemons may get none.
//
// Ranks place their tasks without asking each other, and a resumed job must find them where it left them: later
// releases must give the same answers.
std::vector<uint32_t> PlaceTasks(std::span<const std::string> together, size_t daemons);

}  // namespace recmeter::client
