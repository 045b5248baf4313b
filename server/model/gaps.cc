#include "server/model/gaps.h"

#include <algorithm>

namespace recmeter::server {

void Gaps::Add(int64_t rows, const Checkpoint& from, int64_t window_rows) {
  constexpr size_t kMostSpans = 8;
  if (InWindow(rows, window_rows)) {
    spans.back().last = rows;
    spans.back().from = std::min(spans.back().from, from);
    return;
  }
  spans.push_back({rows, rows, from});
  if (spans.size() > kMostSpans) {
    spans[1].first = spans[0].first;
    spans[1].from = std::min(spans[0].from, spans[1].from);
    spans.erase(spans.begin());
  }
}

void Gaps::Rewind(const Checkpoint& checkpoint, int64_t rows) {
  // Rows alone do not tell, since other ranks may have been far ahead of the one that lost some.
  std::erase_if(spans, [&](const Span& span) { return span.from > checkpoint; });
  for (Span& span : spans) {
    span.first = std::min(span.first, rows);
    span.last = std::min(span.last, rows);
  }
}

}  // namespace recmeter::server
