#pragma once

// What the dashboard says about itself and its daemons.

#include <string>
#include <vector>

#include "client/cli/watch/panels.h"

namespace recmeter::client {

Line TitleBar(const Fleet& fleet, const Scene& scene, int width);

// A line for each kind of trouble: daemons that are down, wanted runs that are missing, and reads that fail.
Lines Alerts(const Fleet& fleet, const std::vector<std::string>& wanted, const Scene& scene, int width);

// Why there is no run to show, and what to do about it.
Lines WaitingPage(const Fleet& fleet, const std::vector<std::string>& wanted, int width);

Lines HelpPage();

}  // namespace recmeter::client
