#include "server/model/gaps.h"

#include <algorithm>

namespace recmeter::server {

void Gaps::Add(int64_t rows, int64_t window_rows) {
  constexpr size_t kMostSpans = 8;
  if (InWindow(rows, window_rows)) {
    spans.back().last = rows;
    return;
  }
  spans.push_back({rows, rows});
  if (spans.size() > kMostSpans) {
    spans[1].first = spans[0].first;
    spans.erase(spans.begin());
  }
}

void Gaps::Rewind(int64_t rows) {
  std::erase_if(spans, [&](const Span& span) { return span.first >= rows; });
  if (!spans.empty()) spans.back().last = std::min(spans.back().last, rows - 1);
}

}  // namespace recmeter::server
