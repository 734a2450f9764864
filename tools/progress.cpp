#include "tools/progress.hpp"

#include <algorithm>
#include <chrono>
#include <indicators/progress_bar.hpp>
#include <iostream>

#include "tools/process.hpp"

namespace hd::cli {
namespace {

namespace option = indicators::option;
using Clock = std::chrono::steady_clock;

constexpr std::size_t steps = 100000;
constexpr std::chrono::milliseconds redraw_interval(100);

}  // namespace

struct Progress::Bar {
    indicators::ProgressBar line{
        option::BarWidth(24),          option::MaxProgress(steps),      option::ShowPercentage(true),
        option::ShowElapsedTime(true), option::ShowRemainingTime(true), option::Stream(std::cerr)};
    Clock::time_point next_draw;
};

Progress::Progress() : bar_(on_terminal() ? std::make_unique<Bar>() : nullptr) {}

Progress::~Progress() {
    if (bar_) std::cerr << clear_line;
}

void Progress::show(double share, const std::string& note) {
    if (!bar_ || Clock::now() < bar_->next_draw) return;
    bar_->next_draw = Clock::now() + redraw_interval;
    bar_->line.set_option(option::PostfixText(note));
    // One step short, for a full bar would end its line and stay on the screen.
    bar_->line.set_progress(static_cast<std::size_t>(std::clamp(share, 0.0, 1.0) * (steps - 1)));
}

}  // namespace hd::cli
