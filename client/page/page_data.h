#pragma once

#include <string>

#include "client/page/page.h"

namespace recmeter::client {

// All that the page shows, as the JavaScript value that main.js describes.
absl::StatusOr<std::string> GatherPageData(const Client& client, const PageQuery& query);

}  // namespace recmeter::client
