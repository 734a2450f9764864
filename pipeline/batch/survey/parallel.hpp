#pragma once

#include <functional>

#include "hd/run.hpp"

namespace hd {

/// Does one turn on one worker, and tells the watcher that it is given.
using Work = std::function<void(std::size_t turn, std::size_t worker, Watcher& watcher)>;

/// Does turns 0 to `turns`, each on the first of the workers that is free, and tells `watcher` of one at a time.
///
/// A worker that throws DeviceError retires, and another takes its turn; the last one's is thrown. Any other exception
/// stops all the workers, and is thrown.
void share(std::size_t turns, std::size_t workers, Watcher& watcher, const Work& work);

}  // namespace hd
