#pragma once

#include <prometheus/metric_family.h>

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/base/counters.h"

namespace recmeter::server {

// Both texts are static. A name that ends in _total is a counter's.
struct Series {
  std::string_view name;
  std::string_view help;
};

// The values may be any bytes.
using Labels = std::vector<prometheus::ClientMetric::Label>;

Labels With(Labels labels, const Labels& more);

// A GPU's number, or "cpu".
Labels::value_type DeviceLabel(std::optional<int> device);

// The answer to one scrape, while it is put together.
class Page {
 public:
  template <typename Number>
  void Add(const Series& series, Labels labels, Number value) {
    AddNumber(series, std::move(labels), static_cast<double>(value));
  }

  // In seconds.
  template <typename Ticks, typename Period>
  void Add(const Series& series, Labels labels, std::chrono::duration<Ticks, Period> time) {
    AddNumber(series, std::move(labels), std::chrono::duration<double>(time).count());
  }

  void AddHistogram(const Series& series, Labels labels, const Timings& timings);

  // In Prometheus' text format.
  std::string Text() const;

 private:
  void AddNumber(const Series& series, Labels labels, double value);
  prometheus::ClientMetric& AddSample(const Series& series, prometheus::MetricType type, Labels labels);

  std::vector<prometheus::MetricFamily> families_;
  std::map<std::string_view, size_t> places_;  // In `families_`, by name.
};

}  // namespace recmeter::server
