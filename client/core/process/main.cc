// recmeter-sender speaks gRPC for a Python process, which stays safe to fork. Its arguments are that process's id and
// the descriptor of a socket to it.

#include <unistd.h>

#include <csignal>
#include <iostream>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "client/core/process/rank_service.h"
#include "client/core/process/reader_service.h"
#include "client/core/process/spread_service.h"

namespace recmeter::client {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Credentials, token, tls, roots, certificates, key)

namespace {

// A path need not be UTF-8, so these are Base64.
ConnectionOptions OptionsOf(const Json& given) {
  const auto text = [&](const char* name) {
    std::string bytes;
    absl::Base64Unescape(given.value(name, ""), &bytes);
    return bytes;
  };
  return {.token = text("token"),
          .token_file = text("token_file"),
          .tls = given.value("tls", false),
          .tls_ca_file = text("tls_ca"),
          .tls_cert_file = text("tls_cert"),
          .tls_key_file = text("tls_key")};
}

template <typename Service>
absl::Status ServeRank(TrainerLink& link, const absl::StatusOr<std::unique_ptr<Service>>& service) {
  if (!service.ok()) return service.status();
  link.Serve([&](const Json& request) { return (*service)->Serve(request); });
  (*service)->FlushForOrphan();
  _exit(0);  // Other threads are still at work.
}

// The first sender reads the files, and the trainer keeps the "secrets" for any that replaces it.
absl::Status Serve(TrainerLink& link, const Json& settings) {
  ConnectionOptions options = ConnectionOptions::FromEnvironment();
  if (settings.at("server").is_string()) options.address = settings.at("server");
  options.timeout = absl::Seconds(settings.at("timeout").get<double>());
  const Json& given = settings.at("credentials");
  CLIENT_ASSIGN_OR_RETURN(credentials, settings.contains("secrets")
                                           ? settings.at("secrets").get<Credentials>()
                                           : LoadCredentials(given.is_null() ? options : OptionsOf(given)));
  CLIENT_ASSIGN_OR_RETURN(daemons, Daemons::Create(options, credentials));
  Answer ready;
  ready.head["secrets"] = credentials;
  link.Send(ready);
  if (!settings.contains("run")) {
    link.Serve([&](const Json& request) { return ForwardCall(*daemons, request); });
    _exit(0);
  }
  const Json& run = settings.at("run");
  if (run.at("parts").size() > 1) return ServeRank(link, SpreadService::Create(*daemons, link, run));
  return ServeRank(link, RankService::Create(daemons->each().front(), link, run));
}

}  // namespace
}  // namespace recmeter::client

// The JSON library throws only if the package and this program do not belong together.
int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  pid_t trainer = 0;
  int socket = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[1], &trainer) || !absl::SimpleAtoi(argv[2], &socket)) {
    std::cerr << "recmeter-sender is a part of the Python package recmeter, which starts it by itself\n";
    return 2;
  }
  std::signal(SIGINT, SIG_IGN);
  recmeter::client::TrainerLink link(socket, trainer);
  if (const auto settings = link.Receive()) link.Send(recmeter::client::Serve(link, *settings));
  return 1;
}
