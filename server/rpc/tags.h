#pragma once

#include "absl/status/statusor.h"
#include "recmeter/v1/run.pb.h"
#include "server/base/limits.h"
#include "server/base/tags.h"

namespace recmeter::server {

using TagList = google::protobuf::RepeatedPtrField<v1::Tag>;

absl::StatusOr<Tags> DecodeTags(const TagList& tags, const Limits& limits);
void EncodeTags(const Tags& tags, TagList& out);

// Whether `tags` has each of `wanted`, as ListRunsRequest means it.
bool HasTags(const Tags& tags, const TagList& wanted);

}  // namespace recmeter::server
