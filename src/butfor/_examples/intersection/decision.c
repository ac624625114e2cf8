/* The code that drives a car: it turns the world into ten facts, and those into "move" or "stop".

   The map has 5 x 5 tiles, with the junction in the middle. x grows to the east and y to the
   south, and traffic keeps to the right. */

#include <stdbool.h>

#define MAX_CARS 5
#define TILE 0.585f
#define CENTER (2.5f * TILE)
#define EDGE (0.5f * TILE) /* from the center to the junction's edge, and to a curb */
#define LENGTH 0.18f
#define WIDTH 0.1f
#define RANGE (2 * LENGTH)
#define TAILGATING_GAP (2.5f * LENGTH)
#define LOOK_AHEAD 0.5f /* seconds */
#define PATIENCE 100    /* steps */
#define NOT_YET (-1)

enum Action { STOP, MOVE };
enum Driver { DEFENSIVE, STANDARD, RECKLESS, PATHOLOGICAL, IDEAL };
enum Turn { STRAIGHT, LEFT, RIGHT };
enum Heading { NORTH, EAST, SOUTH, WEST };

/* What a driver sees. Together, these bits are the row of its Q-table. */
enum {
    INSIDE = 1 << 0,
    AT_ENTRY = 1 << 1,
    JUNCTION_FREE = 1 << 2,
    APPROACHING = 1 << 3,
    OBJECT_IN_RANGE = 1 << 4,
    RIGHT_OF_WAY = 1 << 5,
    OTHERS_WAITING = 1 << 6,
    CAR_ENTERING_RANGE = 1 << 7,
    SAFE_TO_ENTER = 1 << 8,
    TAILGATING = 1 << 9,
    STATES = 1 << 10,
};

struct Car {
    bool present;
    float x, y;
    float angle;        /* degrees clockwise from north, from -360 to 360 */
    float speed;        /* a second */
    float acceleration; /* with which it speeds up while it moves */
    enum Turn turn;     /* where it will go, which no other car can see */
    enum Turn signal;   /* where it says that it will go */
    int arrived;        /* the step at which it reached the junction, or NOT_YET */
};

#include "tables.h"

static enum Heading heading_of(const struct Car *car) {
    float angle = car->angle < 0 ? car->angle + 360 : car->angle;
    return angle < 45 ? NORTH : angle < 135 ? EAST : angle < 225 ? SOUTH : angle < 315 ? WEST : NORTH;
}

static enum Heading to_the_right(enum Heading heading) { return (heading + 1u) & 3; }
static enum Heading to_the_left(enum Heading heading) { return (heading + 3u) & 3; }

/* How far a car is past the center, in a direction. */
static float past(const struct Car *car, enum Heading heading) {
    float offset = (heading == NORTH || heading == SOUTH ? car->y : car->x) - CENTER;
    return heading == NORTH || heading == WEST ? -offset : offset;
}

static bool within(float offset, float limit) { return -limit < offset && offset < limit; }

static bool is_inside(const struct Car *car) {
    return within(past(car, EAST), EDGE) && within(past(car, SOUTH), EDGE);
}

/* Whether a car is on the road, facing the junction, and at most so far from its edge. */
static bool is_before(const struct Car *car, float distance) {
    enum Heading heading = heading_of(car);
    float along = past(car, heading);
    return within(past(car, to_the_right(heading)), EDGE) && -EDGE - distance <= along && along <= -EDGE;
}

static bool is_at_entry(const struct Car *car) { return is_before(car, LENGTH); }

/* The quadrants of the junction that a route crosses, as bits. Each quadrant is numbered by the
   heading of the cars that enter there. */
static unsigned quadrants(enum Heading heading, enum Turn turn) {
    unsigned crossed = 1u << heading;
    if (turn != RIGHT) crossed |= 1u << to_the_left(heading);
    if (turn == LEFT) crossed |= 1u << to_the_left(to_the_left(heading));
    return crossed;
}

/* Of two cars at their entries, the earlier goes first, or else the one on the right. */
static bool goes_first(const struct Car *other, const struct Car *self, int step) {
    int theirs = other->arrived < 0 ? step : other->arrived;
    int ours = self->arrived < 0 ? step : self->arrived;
    return theirs < ours || (theirs == ours && heading_of(other) == to_the_left(heading_of(self)));
}

static bool is_in_range(const struct Car *other, const struct Car *self) {
    return within(other->x - self->x, RANGE) && within(other->y - self->y, RANGE);
}

/* Where a car will shortly be, if it goes straight on. */
static struct Car foreseen(const struct Car *car) {
    struct Car later = *car;
    enum Heading heading = heading_of(car);
    float distance = car->speed * LOOK_AHEAD + car->acceleration * (LOOK_AHEAD * LOOK_AHEAD / 2);
    if (heading == NORTH || heading == WEST) distance = -distance;
    if (heading == EAST || heading == WEST) later.x += distance;
    else later.y += distance;
    return later;
}

static bool is_close_behind(const struct Car *self, const struct Car *other) {
    enum Heading heading = heading_of(self), right = to_the_right(heading);
    float gap = past(other, heading) - past(self, heading);
    return heading_of(other) == heading && within(past(other, right) - past(self, right), WIDTH)
        && 0 < gap && gap < TAILGATING_GAP;
}

static unsigned observe(int step, const struct Car cars[MAX_CARS]) {
    const struct Car *self = &cars[0], self_later = foreseen(self);
    unsigned route = quadrants(heading_of(self), self->turn), seen = 0;
    bool occupied = false, preceded = false, crossed = false;

    for (int index = 1; index < MAX_CARS; index++) {
        const struct Car *other = &cars[index];
        if (!other->present) continue;
        struct Car other_later = foreseen(other);
        bool inside = is_inside(other), waiting = is_at_entry(other);
        occupied |= inside;
        preceded |= inside || (waiting && goes_first(other, self, step));
        crossed |= (inside || waiting) && (route & quadrants(heading_of(other), other->signal));
        if (waiting) seen |= OTHERS_WAITING;
        if (is_in_range(other, self)) seen |= OBJECT_IN_RANGE;
        else if (is_in_range(&other_later, &self_later)) seen |= CAR_ENTERING_RANGE;
        if (is_close_behind(self, other)) seen |= TAILGATING;
    }

    /* Only a car at the entry has anyone to yield to. */
    bool at_entry = is_at_entry(self), must_yield = at_entry && preceded;
    if (is_inside(self)) seen |= INSIDE;
    if (at_entry) seen |= AT_ENTRY;
    else if (is_before(self, TILE)) seen |= APPROACHING;
    if (!occupied) seen |= JUNCTION_FREE;
    if (!must_yield) seen |= RIGHT_OF_WAY;
    if (!must_yield || !crossed) seen |= SAFE_TO_ENTER;
    return seen;
}

/* Decide for cars[0]. */
enum Action decide(enum Driver driver, int step, const struct Car cars[MAX_CARS]) {
    unsigned seen = observe(step, cars);
    if (driver != IDEAL) return Q[driver][seen][MOVE] >= Q[driver][seen][STOP] ? MOVE : STOP;

    int arrived = cars[0].arrived;
    if ((seen & AT_ENTRY) && 0 <= arrived && arrived < step && step - arrived > PATIENCE) return MOVE;
    return (seen & TAILGATING) || !(seen & SAFE_TO_ENTER) ? STOP : MOVE;
}
