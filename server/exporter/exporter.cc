#include "server/exporter/exporter.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "metrics/status_macros.h"
#include "server/base/log.h"
#include "server/exporter/daemon_series.h"
#include "server/exporter/run_series.h"

namespace recmeter::server {
namespace {

// Together, these two are the second by which a scrape's values may be behind.
constexpr Duration kOldestSnapshot = std::chrono::milliseconds(750);
constexpr Duration kOldestPage = std::chrono::milliseconds(250);

// Past this, older values with their age are better than a scrape that times out.
constexpr Duration kLongestWait = std::chrono::seconds(2);

constexpr Series kRuns{"recmeter_runs", "The runs that the daemon has."};

}  // namespace

absl::Status Exporter::CheckAddress(const FreeAddress& address) {
  if (address.is_unix_socket()) {
    return absl::InvalidArgumentError("--metrics-listen takes HOST:PORT; Prometheus cannot scrape a Unix socket");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Exporter>> Exporter::Start(const FreeAddress& address,
                                                          const std::optional<TlsFiles>& tls, Gate& gate,
                                                          Registry& registry, History& history, DataFolder* folder) {
  std::unique_ptr<Exporter> exporter(new Exporter(gate, registry, history, folder));
  const auto scrape = [self = exporter.get()](std::string_view authorization) { return self->Scrape(authorization); };
  TlsContext context;
  if (tls) {
    RECMETER_ASSIGN_OR_RETURN(context, CreateTlsContext(*tls));
  }
  RECMETER_ASSIGN_OR_RETURN(exporter->endpoint_, Endpoint::Start(address, std::move(context), scrape));
  Log(LogLevel::kInfo, absl::StrCat("serving metrics on ", tls ? "https" : "http", "://",
                                    address.Bound(exporter->endpoint_->port()), "/metrics"));
  return exporter;
}

absl::StatusOr<std::shared_ptr<const std::string>> Exporter::Scrape(std::string_view authorization) {
  RECMETER_RETURN_IF_ERROR(gate_.Admit(authorization, Right::kRead));
  const std::lock_guard lock(mu_);
  if (!page_ || Clock::now() >= page_expiry_) {
    RECMETER_ASSIGN_OR_RETURN(std::string text, Render());
    page_ = std::make_shared<std::string>(std::move(text));
    page_expiry_ = Clock::now() + kOldestPage;
  }
  return page_;
}

absl::StatusOr<std::string> Exporter::Render() {
  RECMETER_ASSIGN_OR_RETURN(std::vector<std::shared_ptr<Run>> runs, registry_.List());
  sampler_.Refresh(runs, kOldestSnapshot, Clock::now() + kLongestWait);
  // Runs may have been deleted during that wait.
  RECMETER_ASSIGN_OR_RETURN(runs, registry_.List());

  Page page;
  for (const std::shared_ptr<Run>& run : runs) AddRunSeries(*run, history_, page);
  page.Add(kRuns, {}, runs.size());
  AddTrafficSeries(registry_.counters(), gate_.refusals(), page);
  AddRuntimeSeries(registry_, sampler_, page);
  if (folder_ != nullptr) AddDiskSeries(*folder_, registry_.counters(), page);
  AddProcessSeries(page);
  return page.Text();
}

}  // namespace recmeter::server
