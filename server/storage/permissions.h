#pragma once

#include <string>

namespace recmeter::server {

// Takes from other users all rights to what the daemon has stored in the data folder `root`, and to the folder itself.
//
// The folder stays as it is if it belongs to somebody else, as a volume may, or if it is also used for other things.
// Whatever then stays open to others is logged.
void MakePrivate(const std::string& root);

}  // namespace recmeter::server
