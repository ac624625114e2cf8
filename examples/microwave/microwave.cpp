// The controller of a microwave oven: the first rule that applies gives the next action.
enum class Action { Close, Cancel, Wait, Open, Start };

struct Sensors {
  bool error;
  bool closed;
  bool heat;
  bool running;
};

class Microwave {
 public:
  Action step(const Sensors &oven) {
    if (!oven.closed && oven.heat) return Action::Close;
    if (oven.error) return Action::Cancel;
    if (!oven.closed) return Action::Close;
    if (oven.running) return Action::Wait;
    if (started) {
      started = false;
      return Action::Open;
    }
    started = true;
    return Action::Start;
  }

 private:
  bool started = false;
};
