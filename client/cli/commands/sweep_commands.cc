// The subcommands that pick runs by pattern and tags.

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iostream>
#include <map>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/cli/commands/commands.h"
#include "client/cli/report/run_table.h"
#include "client/cli/servers.h"
#include "client/core/run_list.h"
#include "client/core/trainer/status_macros.h"
#include "client/core/trainer/text.h"
#include "client/page/page.h"
#include "nlohmann/json.hpp"

namespace recmeter::client {
namespace {

absl::Status Confirm(const std::vector<v1::RunInfo>& runs) {
  std::vector<ServedRun> rows;
  rows.reserve(runs.size());
  for (const v1::RunInfo& run : runs) rows.push_back({.run = &run});
  std::cerr << RunsText(rows, /*with_servers=*/false) << "Delete " << Counted(std::ssize(runs), "run") << "? [y/N] ";
  std::string answer;
  if (!std::getline(std::cin, answer)) std::cerr << '\n';
  answer = absl::AsciiStrToLower(absl::StripAsciiWhitespace(answer));
  if (answer == "y" || answer == "yes") return absl::OkStatus();
  return absl::CancelledError("nothing was deleted; answer y, or add --yes in a script");
}

}  // namespace

v1::Tag ParseTag(const std::string& text) {
  v1::Tag tag;
  const size_t sign = text.find('=');
  tag.set_name(text.substr(0, sign));
  if (sign == std::string::npos) return tag;
  const std::string value = text.substr(sign + 1);
  const auto json = nlohmann::json::parse(value, nullptr, /*allow_exceptions=*/false);
  if (int64_t integer = 0; json.is_number_integer() && absl::SimpleAtoi(value, &integer)) {
    tag.set_integer(integer);
  } else if (json.is_number_float() && value.find_first_of(".eE") != std::string::npos) {  // Not a huge integer.
    tag.set_number(json.get<double>());
  } else if (json.is_boolean() || value == "True" || value == "False") {
    tag.set_flag(absl::AsciiStrToLower(value) == "true");
  } else {
    tag.set_text(json.is_string() ? json.get<std::string>() : value);
  }
  return tag;
}

absl::StatusOr<ExitCode> List(const Arguments& arguments) {
  RunQuery query{.pattern = arguments.run, .tags = arguments.tags, .values = arguments.show};
  for (const std::string& name : arguments.sort) {
    if (std::ranges::count(query.values, name) == 0) query.values.push_back(name);
  }
  CLIENT_ASSIGN_OR_RETURN(servers, ConnectToEach(arguments.connection));
  const std::vector<Listing> listings = ListEach(servers, query);
  std::vector<absl::Status> failures;
  std::vector<const v1::RunInfo*> runs;
  std::map<const v1::RunInfo*, const std::string*> server_of;
  for (const Listing& listing : listings) {
    if (!listing.status.ok()) failures.push_back(listing.status);
    for (const v1::RunInfo& run : listing.runs) server_of[runs.emplace_back(&run)] = &listing.server;
  }
  if (absl::Status sorted = SortRuns(query.values, {.by = arguments.sort, .descending = arguments.descending}, runs);
      !sorted.ok()) {
    failures.push_back(std::move(sorted));
    return ConcludeAll(failures);
  }
  std::vector<ServedRun> rows;
  rows.reserve(runs.size());
  for (const v1::RunInfo* run : runs) rows.push_back({.run = run, .server = server_of[run]});

  if (failures.empty() && rows.empty() && !arguments.json) {
    Note(query.pattern.empty() && query.tags.empty() ? "no runs yet; start one with `recmeter send FILE --run NAME`"
                                                     : "no run matches");
  }
  if (failures.size() < listings.size() && (!rows.empty() || arguments.json)) {
    CLIENT_RETURN_IF_ERROR(Print(arguments.json ? RunsJson(rows, listings) : RunsText(rows, listings.size() > 1)));
  }
  return ConcludeAll(failures);
}

absl::StatusOr<std::string> Delete(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  // An empty name, as from an unset variable, must not match every run.
  if (arguments.tags.empty() || arguments.run.empty()) {
    const absl::Status deleted = client.DeleteRun(arguments.run);
    if (deleted.ok()) {
      Note("deleted run " + Quoted(arguments.run));
      return "";
    }
    if (!absl::IsNotFound(deleted) || arguments.run.find_first_of("*?[") == std::string::npos) return deleted;
  }
  CLIENT_ASSIGN_OR_RETURN(runs, client.ListRuns({.pattern = arguments.run, .tags = arguments.tags}));
  if (runs.empty()) {
    return absl::NotFoundError(
        absl::StrCat("no run matches ", Quoted(arguments.run), arguments.tags.empty() ? "" : " and has those tags"));
  }
  if (!arguments.yes) CLIENT_RETURN_IF_ERROR(Confirm(runs));
  // A run's evaluations may have spilled onto one with more parts, which cannot go before it.
  std::ranges::stable_sort(runs, {}, &v1::RunInfo::parts_size);
  for (const v1::RunInfo& run : runs) {
    // By its id, since another may have taken the name while the user thought.
    const absl::Status deleted = client.DeleteRun(run.name(), run.run_id());
    if (!deleted.ok() && !absl::IsNotFound(deleted)) return deleted;
    Note(deleted.ok() ? "deleted run " + Quoted(run.name()) : std::string(deleted.message()));
  }
  return "";
}

absl::StatusOr<std::string> Report(const Arguments& arguments) {
  CLIENT_ASSIGN_OR_RETURN(client, Client::Create(arguments.connection));
  CLIENT_ASSIGN_OR_RETURN(page, MakePage(client, {.runs = arguments.runs, .tasks = arguments.tasks}));
  if (arguments.output == "-") return page;
  std::ofstream file(arguments.output, std::ios::binary);
  file << page;
  file.close();
  if (!file) {
    return absl::InternalError("cannot write " + Quoted(arguments.output) + ": " +
                               std::generic_category().message(errno));
  }
  Note("wrote " + Quoted(arguments.output));
  return "";
}

}  // namespace recmeter::client
