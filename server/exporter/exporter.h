#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "server/access/address.h"
#include "server/access/gate.h"
#include "server/exporter/endpoint.h"
#include "server/exporter/sampler.h"

namespace recmeter::server {

class History;

// The Prometheus endpoint. run_series.cc and daemon_series.cc list what it serves.
class Exporter {
 public:
  // Whether the endpoint can listen on an address of this kind.
  static absl::Status CheckAddress(const FreeAddress& address);

  // `address` has passed that check. `gate` and what follows outlive the exporter; `folder` is null without a data
  // folder.
  static absl::StatusOr<std::unique_ptr<Exporter>> Start(const FreeAddress& address, const std::optional<TlsFiles>& tls,
                                                         Gate& gate, Registry& registry, History& history,
                                                         DataFolder* folder);

 private:
  Exporter(Gate& gate, Registry& registry, History& history, DataFolder* folder)
      : gate_(gate), registry_(registry), history_(history), folder_(folder), sampler_(registry) {}

  absl::StatusOr<std::shared_ptr<const std::string>> Scrape(std::string_view authorization);
  absl::StatusOr<std::string> Render() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  Gate& gate_;
  Registry& registry_;
  History& history_;
  DataFolder* const folder_;

  std::mutex mu_;  // Only scrapes take it. They wait here for the page that one of them is making.
  Sampler sampler_ ABSL_GUARDED_BY(mu_);
  std::shared_ptr<const std::string> page_ ABSL_GUARDED_BY(mu_);
  Time page_expiry_ ABSL_GUARDED_BY(mu_);

  std::unique_ptr<Endpoint> endpoint_;
};

}  // namespace recmeter::server
