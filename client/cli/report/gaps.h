#pragma once

// Whether a reading's values cover all the rows that they should.

#include <string>
#include <string_view>

#include "client/cli/report/reading.h"

namespace recmeter::client {

// Why the values of `scope` are incomplete, such as "missing ranks 2, 3; 48 rows dropped". Empty if they are whole.
//
// This goes beyond the daemon's flag. The lifetime never gets over a lost row, and a read that does not wait for a step
// is not flagged for a rank that has not joined, or that went away behind the others without closing.
std::string Gaps(const Reading& reading, std::string_view scope);

}  // namespace recmeter::client
