#pragma once

// Makes one list of runs of those that several daemons have given.

#include <string>
#include <vector>

#include "client/core/spread_run.h"

namespace recmeter::client {

// What one daemon of a list has listed.
struct Holdings {
  Sighting absence;  // Of any other run: NOT_FOUND, or why the daemon gave no list.
  google::protobuf::RepeatedPtrField<v1::RunInfo> runs;
};

// The runs that they make up, by name. Each has the first of its parts' names that no later run has. If there is none,
// it is left out unless it is whole.
std::vector<v1::RunInfo> JoinLists(std::vector<Holdings> lists);

// The name without the number that a later start has added to it. The runs that share it are a family.
std::string FamilyOf(std::string name);

}  // namespace recmeter::client
