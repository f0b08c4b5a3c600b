#pragma once

#include "capture/capture.hpp"
#include "report/report.hpp"

namespace torchtriage {

/// The finding with the cause and the next step that its site and its experiments suggest, where those say more than
/// its class does.
Finding advised(Finding finding, const Site& site);

}  // namespace torchtriage
