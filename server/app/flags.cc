#include "server/app/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <limits>
#include <set>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/app/limit_flags.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

constexpr int kUsageError = 2;

// Each is in the order of its type's values.
using Names = std::vector<std::string>;
Names BackendNames() { return {"auto", "gpu", "cpu", "follow"}; }
Names SwitchNames() { return {"off", "on"}; }
Names LogLevelNames() { return {"debug", "info", "warning", "error"}; }

template <typename T>
std::string NameOf(T value, const Names& names) {
  return names[static_cast<size_t>(value)];
}

template <typename T>
void AddChoice(CLI::App& app, const std::string& flag, T& value, const Names& names, const std::string& help) {
  const auto choose = [&value, names](const std::string& name) {
    value = static_cast<T>(std::ranges::find(names, name) - names.begin());
  };
  app.add_option_function<std::string>(flag, choose, help)
      ->check(CLI::IsMember(names).description(""))
      ->type_name(absl::StrJoin(names, "|"))
      ->default_str(NameOf(value, names));
}

void AddNumber(CLI::App& app, const std::string& flag, int64_t& value, int64_t least, int64_t most,
               const std::string& help) {
  CLI::Option* const option = app.add_option(flag, value, help)->type_name("N")->capture_default_str();
  option->check(CLI::Range(least, most).description(""));
  if (flag.ends_with("-bytes"))
    option->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))->type_name("SIZE");
}

// The flag's value counts `Unit`s, and may have a fraction.
template <typename Unit, typename T>
void AddTime(CLI::App& app, const std::string& flag, T& value, double least, const std::string& help) {
  using Count = std::chrono::duration<double, typename Unit::period>;
  const auto store = [&value, flag, least](double count) {
    const double most = Count(std::chrono::days(365)).count();
    if (!(count >= least && count <= most)) {
      throw CLI::ValidationError(flag, absl::StrCat(count, " is not between ", least, " and a year"));
    }
    value = std::chrono::ceil<T>(Count(count));
  };
  app.add_option_function<double>(flag, store, help)->type_name("N")->default_str(absl::StrCat(Count(value).count()));
}

// An empty path, as from a shell variable that is not set, must not pass for the flag's absence.
CLI::Option* AddPath(CLI::App& app, const std::string& flag, std::string& path, const std::string& help) {
  const auto check = [](const std::string& text) { return std::string(text.empty() ? "the path is empty" : ""); };
  return app.add_option(flag, path, help)->check(check)->type_name(flag.ends_with("-dir") ? "DIR" : "FILE");
}

void AddStorage(CLI::App& app, StorageOptions& storage, HistoryOptions& history) {
  using std::chrono::milliseconds;
  app.option_defaults()->group("Storage and history");
  AddPath(app, "--data-dir", storage.data_dir, "Keep the runs in this folder. Without it they are lost at a stop");
  AddTime<milliseconds>(app, "--sync-interval-ms", storage.sync_interval, 0, "How soon a batch is synced to disk");
  AddNumber(app, "--keep-checkpoints", storage.keep_checkpoints, 1, 1024,
            "How many checkpoints a run keeps with their windows");
  AddNumber(app, "--segment-bytes", storage.segment_bytes, 1, kLargestFlag,
            "The size at which a log starts a new file");
  AddTime<std::chrono::seconds>(app, "--idle-seconds", storage.idle, 0,
                                "A stored run that is unused this long gives its memory back; 0 is never");
  AddTime<milliseconds>(app, "--history-interval-ms", history.interval, 0,
                        "A run that is quiet this long gets a point for its last rows; 0 records no history");
  AddNumber(app, "--history-points", history.points, 2, 100'000, "A run's history is thinned to this many points");
}

void AddAccess(CLI::App& app, AccessOptions& access) {
  app.option_defaults()->group("Access");
  CLI::Option* const cert =
      AddPath(app, "--tls-cert", access.tls_cert_file, "Serve TLS, the metrics too, with this PEM certificate chain");
  cert->needs(AddPath(app, "--tls-key", access.tls_key_file, "Its private key")->needs(cert));
  AddPath(app, "--tls-client-ca", access.tls_client_ca_file, "Require client certificates that one of these signed")
      ->needs(cert);
  AddPath(app, "--token-file", access.token_file, "Require a token: lines of `read-only TOKEN` or `read-write TOKEN`");
  app.add_flag("--allow-unauthenticated", access.allow_unauthenticated,
               "Listen beyond loopback without tokens or client certificates");
}

void AddLimits(CLI::App& app, Limits& limits) {
  app.option_defaults()->group("Limits (a SIZE may have a unit, as in 64MiB or 2GB)");
  for (const LimitFlag& flag : kLimitFlags) {
    AddNumber(app, flag.name, limits.*flag.field, flag.least, flag.most, flag.help);
  }
  AddTime<std::chrono::seconds>(app, "--max-evaluation-idle-seconds", limits.evaluation_idle, 0.001,
                                "An open evaluation that is unused this long is freed");
  AddTime<std::chrono::seconds>(app, "--max-rank-wait-seconds", limits.rank_wait, 0,
                                "How long a batch waits for slower ranks; 0 takes batches in order of arrival");
}

// The options from the `first` on that the command line gave.
std::string Given(CLI::App& app, size_t first) {
  std::string text;
  const std::vector<CLI::Option*> options = app.get_options();
  for (const CLI::Option* option : std::span(options).subspan(first)) {
    if (option->count() == 0) continue;
    absl::StrAppend(&text, " ", option->get_name());
    if (option->get_expected_min() > 0) absl::StrAppend(&text, " ", EscapeControls(option->results().back()));
  }
  return text;
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, const char* const* argv) {
  Flags flags;
  BackendOptions& backend = flags.backend;
  CLI::App app("Serves exact recommendation metrics over gRPC.", "recmeterd");
  app.footer("Example:\n  recmeterd --listen 127.0.0.1:0 --backend gpu --devices 0,1");
  app.set_version_flag("--version", "recmeterd " RECMETER_VERSION);
  const CLI::Option* const listen =
      app.add_option("--listen", flags.daemon.listen, "HOST:PORT or unix:PATH. Port 0 picks a free one")
          ->type_name("ADDRESS")
          ->capture_default_str();
  app.add_option("--metrics-listen", flags.daemon.metrics_listen, "Serve Prometheus' /metrics at HOST:PORT")
      ->type_name("ADDRESS")
      ->check([](const std::string& text) { return std::string(text.empty() ? "the address is empty" : ""); });
  AddChoice(app, "--backend", backend.backend, BackendNames(),
            "The engine. auto takes the GPU if one is usable, and follow a small share of a local writer's");
  app.add_option("--devices", backend.devices, "The CUDA devices to use, such as 0,1. All visible ones by default")
      ->delimiter(',')
      ->check(CLI::Range(0, 1023).description(""));
  AddChoice(app, "--cuda-graph", backend.cuda_graph, SwitchNames(), "Replay CUDA graphs, or launch kernels directly");
  app.add_option("--warmup-iterations", backend.warmup_iterations, "Eager runs before a graph is captured")
      ->check(CLI::Range(0, 1000).description(""))
      ->capture_default_str();
  app.add_option("--num-runtimes", backend.num_runtimes, "Worker threads per device, each with its own share of runs")
      ->check(CLI::Range(1, 256).description(""))
      ->capture_default_str();
  AddChoice(app, "--log-level", flags.log_level, LogLevelNames(), "The least that is logged to standard error");
  CLI::Option* const on_stdin_close =
      app.add_flag("--stop-on-stdin-close", flags.stop.on_stdin_close, "Stop when standard input ends");
  app.add_flag("--private", flags.stop.when_unneeded, "Given by a client that starts a daemon for itself")
      ->excludes(on_stdin_close);
  app.add_option_function<pid_t>(
         "--parent-pid", [&](pid_t pid) { flags.stop.parent_pid = pid; }, "Stop when this process is gone")
      ->type_name("PID")
      ->check(CLI::Range(1, std::numeric_limits<pid_t>::max()).description(""));
  const size_t first_other = app.get_options().size();
  AddStorage(app, flags.daemon.storage, flags.daemon.history);
  AddAccess(app, flags.daemon.access);
  AddLimits(app, flags.daemon.limits);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  if (std::set<int>(backend.devices.begin(), backend.devices.end()).size() != backend.devices.size()) {
    app.exit(CLI::ValidationError("--devices", "a device is named twice"));
    return kUsageError;
  }
  if (flags.stop.when_unneeded && listen->count() == 0) flags.daemon.listen.clear();  // Its folder is yet to be made.
  flags.others_given = Given(app, first_other);
  return flags;
}

std::string Describe(const Flags& flags) {
  const BackendOptions& backend = flags.backend;
  std::string text = absl::StrCat(flags.daemon.listen.empty() ? "--private" : "--listen ", flags.daemon.listen,
                                  " --backend ", NameOf(backend.backend, BackendNames()));
  if (!backend.devices.empty()) absl::StrAppend(&text, " --devices ", absl::StrJoin(backend.devices, ","));
  absl::StrAppend(&text, " --cuda-graph ", NameOf(backend.cuda_graph, SwitchNames()), " --warmup-iterations ",
                  backend.warmup_iterations, " --num-runtimes ", backend.num_runtimes, " --log-level ",
                  NameOf(flags.log_level, LogLevelNames()));
  if (!flags.daemon.metrics_listen.empty()) absl::StrAppend(&text, " --metrics-listen ", flags.daemon.metrics_listen);
  if (flags.stop.on_stdin_close) absl::StrAppend(&text, " --stop-on-stdin-close");
  if (flags.stop.parent_pid) absl::StrAppend(&text, " --parent-pid ", *flags.stop.parent_pid);
  return text + flags.others_given;
}

}  // namespace recmeter::server
