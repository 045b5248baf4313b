#include "server/exporter/page.h"

#include <prometheus/text_serializer.h>

#include <limits>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/base/names.h"

namespace recmeter::server {
namespace {

// Prometheus drops a whole scrape for one label that is not UTF-8. The serializer sees to quotes and line ends.
void SpellOutStrayBytes(std::string& text) {
  for (size_t i = 0; i < text.size();) {
    const size_t bytes = CharacterBytes(std::string_view(text).substr(i));
    if (bytes == 0) text.replace(i, 1, absl::StrFormat("\\x%02x", static_cast<unsigned char>(text[i])));
    i += bytes;
  }
}

double Seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

}  // namespace

Labels With(Labels labels, const Labels& more) {
  labels.insert(labels.end(), more.begin(), more.end());
  return labels;
}

Labels::value_type DeviceLabel(std::optional<int> device) {
  return {"device", device ? std::to_string(*device) : "cpu"};
}

void Page::AddHistogram(const Series& series, Labels labels, const Timings& timings) {
  auto& histogram = AddSample(series, prometheus::MetricType::Histogram, std::move(labels)).histogram;
  for (size_t i = 0; i <= Timings::kBounds.size(); ++i) {
    histogram.sample_count += timings.CountIn(i);
    const bool last = i == Timings::kBounds.size();
    histogram.bucket.push_back(
        {.cumulative_count = histogram.sample_count,
         .upper_bound = last ? std::numeric_limits<double>::infinity() : Seconds(Timings::kBounds[i])});
  }
  histogram.sample_sum = Seconds(timings.Sum());
}

std::string Page::Text() const { return prometheus::TextSerializer().Serialize(families_); }

void Page::AddNumber(const Series& series, Labels labels, double value) {
  if (series.name.ends_with("_total")) {
    AddSample(series, prometheus::MetricType::Counter, std::move(labels)).counter.value = value;
  } else {
    AddSample(series, prometheus::MetricType::Gauge, std::move(labels)).gauge.value = value;
  }
}

prometheus::ClientMetric& Page::AddSample(const Series& series, prometheus::MetricType type, Labels labels) {
  const auto [place, is_new] = places_.try_emplace(series.name, families_.size());
  if (is_new) families_.push_back({.name = std::string(series.name), .help = std::string(series.help), .type = type});
  for (auto& label : labels) SpellOutStrayBytes(label.value);
  prometheus::ClientMetric& sample = families_[place->second].metric.emplace_back();
  sample.label = std::move(labels);
  return sample;
}

}  // namespace recmeter::server
