#pragma once

#include <tbb/task_arena.h>

#include "pipeline/search/device/choice.hpp"

namespace hd {

/// As with_threads(), but with no more than the caller has: an ingest completes its runs on one.
inline void within_threads(Settings settings, const std::function<void()>& work) {
    const int own = tbb::this_task_arena::max_concurrency();
    if (settings.threads == 0 || settings.threads > own) settings.threads = own;
    with_threads(settings, work);
}

}  // namespace hd
