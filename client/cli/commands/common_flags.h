#pragma once

// What the subcommands' command lines share. Only main.cc includes the *_flags.h, so that CLI11 is compiled once.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "client/cli/commands/commands.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {

inline constexpr const char* kVersion = "recmeter " RECMETER_VERSION;

using Action = std::function<ExitCode()>;

struct Subcommand {
  CLI::App& app;
  Arguments& arguments;  // They live as long as `app`.
};

// Parsing a command line that names the subcommand has `chosen` run `command`.
template <typename Result>
Subcommand AddCommand(CLI::App& app, const std::string& name, Result (*command)(const Arguments&),
                      const std::string& help, const std::string& footer, Action& chosen) {
  // Not CLI11's envname, which cannot express that --token-file beats RECMETER_TOKEN.
  const auto arguments = std::make_shared<Arguments>(Arguments{.connection = ConnectionOptions::FromEnvironment()});
  CLI::App& subcommand = *app.add_subcommand(name, help)->footer(footer);
  subcommand.callback([=, &chosen] { chosen = [=] { return Conclude(command(*arguments)); }; });
  subcommand.set_version_flag("--version", kVersion);
  return {subcommand, *arguments};
}

// Adds an option whose text `parse` stores, or turns down by returning false.
inline CLI::Option* AddParsed(CLI::App& app, const std::string& name, const std::string& help,
                              const std::string& expected, const std::function<bool(const std::string&)>& parse) {
  const auto store = [=](const std::string& text) {
    if (!parse(text)) throw CLI::ValidationError(name, Quoted(text) + " is not " + expected);
  };
  return app.add_option_function<std::string>(name, store, help);
}

template <typename Integer>
CLI::Option* AddCount(CLI::App& app, const std::string& name, Integer& count, const std::string& help,
                      const std::string& example = "20") {
  const auto parse = [&count](const std::string& text) {
    return absl::SimpleAtoi(absl::StrReplaceAll(text, {{"_", ""}}), &count) && count > 0;
  };
  return AddParsed(app, name, help, "a positive whole number such as " + example, parse)->type_name("COUNT");
}

// Adds an option that may be repeated, with one value each time.
inline void AddRepeated(CLI::App& app, const std::string& name, const std::string& type,
                        std::vector<std::string>& values, const std::string& help) {
  app.add_option(name, values, help)->allow_extra_args(false)->type_name(type);
}

// A bare number is seconds. Days, which Abseil lacks, may come first.
inline bool ParseDuration(const std::string& text, absl::Duration& duration) {
  if (const size_t unit = text.find_first_not_of("0123456789."); unit != std::string::npos && text[unit] == 'd') {
    absl::Duration hours;
    absl::Duration rest;
    if (!absl::ParseDuration(text.substr(0, unit) + "h", &hours)) return false;
    if (unit + 1 < text.size() && !absl::ParseDuration(text.substr(unit + 1), &rest)) return false;
    duration = 24 * hours + rest;
    return rest >= absl::ZeroDuration();
  }
  return (absl::ParseDuration(text, &duration) || absl::ParseDuration(text + "s", &duration)) &&
         duration >= absl::ZeroDuration();
}

inline CLI::Option* AddDuration(CLI::App& app, const std::string& name, absl::Duration& duration,
                                const std::string& help) {
  const auto parse = [&duration](const std::string& text) { return ParseDuration(text, duration); };
  return AddParsed(app, name, help, "a duration such as 500ms, 30s, 2m, 6h or 1d", parse)->type_name("DURATION");
}

inline CLI::Option* AddMetrics(CLI::App& app, std::vector<std::string>& metrics, const std::string& help) {
  return app.add_option("--metrics", metrics, help)->delimiter(',')->allow_extra_args(false)->type_name("A,B");
}

inline void AddJson(CLI::App& app, bool& json) { app.add_flag("--json", json, "Print JSON"); }

inline void AddTimeout(CLI::App& app, ConnectionOptions& connection) {
  AddDuration(app, "--timeout", connection.timeout,
              "Give up on a daemon that is silent this long (" +
                  std::to_string(absl::ToInt64Seconds(connection.timeout)) + "s)");
}

// Returns --server.
inline CLI::Option* AddServer(CLI::App& app, ConnectionOptions& connection,
                              const std::string& help = "The daemon's HOST:PORT or unix:PATH, or several with commas") {
  const std::string otherwise =
      connection.address.empty() ? "a private one" : "RECMETER_SERVER, or " + ConnectionOptions().address;
  CLI::Option* server =
      app.add_option("--server", connection.address, help + " (" + otherwise + ")")->type_name("ADDRESS");
  AddTimeout(app, connection);
  const auto use_token_file = [&connection](const std::string& path) {
    connection.token.clear();
    connection.token_file = path;
  };
  app.add_option_function<std::string>("--token-file", use_token_file,
                                       "A file that holds the bearer token (RECMETER_TOKEN, or RECMETER_TOKEN_FILE)")
      ->type_name("FILE");
  app.add_flag("--tls", connection.tls, "Use TLS with the system's roots (RECMETER_TLS=1)");
  app.add_option("--tls-ca", connection.tls_ca_file, "Use TLS and trust these PEM certificates (RECMETER_TLS_CA)")
      ->type_name("FILE");
  app.add_option("--tls-cert", connection.tls_cert_file, "A client certificate, in PEM (RECMETER_TLS_CERT)")
      ->type_name("FILE");
  app.add_option("--tls-key", connection.tls_key_file, "Its private key (RECMETER_TLS_KEY)")->type_name("FILE");
  return server;
}

// Leaves a list with commas in `connection.address`, for ConnectToEach.
inline void AddServers(CLI::App& app, ConnectionOptions& connection) {
  AddServer(app, connection, "Each daemon's HOST:PORT or unix:PATH; repeat it or use commas")->join(',');
}

}  // namespace recmeter::client
