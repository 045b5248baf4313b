#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "client/cli/watch/views.h"

namespace recmeter::client {

// `watch` without a screen: lines of key=value pairs, one per task of a run.
class PlainLog {
 public:
  PlainLog(std::vector<std::string> wanted, absl::Duration interval)
      : wanted_(std::move(wanted)), interval_(interval) {}

  // The lines for whatever has changed since the last call.
  std::string Update(const Fleet& fleet, absl::Time now);

 private:
  const std::vector<std::string> wanted_;
  const absl::Duration interval_;
  // What was last said, in short, of each daemon and run.
  std::map<std::string, std::string> said_;
  // Which run had each name.
  std::map<std::string, std::string> ids_;
  std::map<std::string, absl::Time> sealed_;  // The latest evaluation, by run and name.
  std::set<std::string> spikes_;              // Those that have had their line.
};

}  // namespace recmeter::client
