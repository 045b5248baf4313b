#include "server/model/segment_names.h"

namespace recmeter::server {

std::vector<SegmentName> SegmentNames::Add(const std::vector<SegmentName>& offered) {
  std::vector<SegmentName> taken;
  std::shared_ptr<Map> grown;
  for (const SegmentName& segment : offered) {
    if (segment.name.empty() || names_->size() >= kMaxSegmentNames || names_->contains(segment.value)) continue;
    if (!grown) names_ = grown = std::make_shared<Map>(*names_);
    grown->emplace(segment.value, segment.name);
    taken.push_back(segment);
  }
  return taken;
}

std::string SegmentNames::Of(int64_t value) const {
  const auto found = names_->find(value);
  return found == names_->end() ? "" : found->second;
}

std::vector<SegmentName> SegmentNames::All() const {
  std::vector<SegmentName> all;
  for (const auto& [value, name] : *names_) all.push_back({value, name});
  return all;
}

}  // namespace recmeter::server
