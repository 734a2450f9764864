#pragma once

#include <functional>

#include "hd/run.hpp"

namespace hd {

/// Does one job on one worker, and tells the watcher that it is given.
using Work = std::function<void(std::size_t job, std::size_t worker, Watcher& watcher)>;

/// Does jobs 0 to `jobs`, each on the first of the workers that is free, and tells `watcher` of one at a time.
///
/// A worker that throws DeviceError stops, and another takes its job; the last one's is thrown. Any other exception
/// stops all the workers, and is thrown.
void run_in_parallel(std::size_t jobs, std::size_t workers, Watcher& watcher, const Work& work);

}  // namespace hd
