#include "server/model/slice_names.h"

namespace recmeter::server {

std::vector<SliceName> SliceNames::Add(const std::vector<SliceName>& offered) {
  std::vector<SliceName> taken;
  std::shared_ptr<Map> grown;
  for (const SliceName& segment : offered) {
    if (segment.name.empty() || names_->size() >= kMaxSliceNames || names_->contains(segment.value)) continue;
    if (!grown) names_ = grown = std::make_shared<Map>(*names_);
    grown->emplace(segment.value, segment.name);
    taken.push_back(segment);
  }
  return taken;
}

std::string SliceNames::Of(int64_t value) const {
  const auto found = names_->find(value);
  return found == names_->end() ? "" : found->second;
}

std::vector<SliceName> SliceNames::All() const {
  std::vector<SliceName> all;
  for (const auto& [value, name] : *names_) all.push_back({value, name});
  return all;
}

}  // namespace recmeter::server
