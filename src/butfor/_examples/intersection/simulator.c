/* Moves the cars. Every decision comes from decision.c, the file that is questioned.

   A step depends on nothing but struct World, so a run can go on from any logged moment, or from
   the scenario of an answer. It calls no library, so it gives the same bits on every machine. */

#include "decision.c"

#define EXPORT(name) __attribute__((export_name(name)))

#define MAX_STEPS 600
#define SECONDS (1 / 30.0f) /* of one step */
#define TOP_SPEED 0.45f
#define BRAKING 2.4f
#define LANE 0.125f          /* from the middle of the road to the middle of a lane */
#define RADIUS (EDGE - LANE) /* of the tightest turn */
#define DEGREES 57.29578f    /* in a radian */
#define CORRECTION 860       /* degrees toward its lane, for each unit that a car is off it */
#define MOST_CORRECTION 40

enum Ending { RUNNING, FINISHED, CRASHED, OTHERS_CRASHED, LEFT_THE_ROAD, TIMED_OUT };

struct World {
    int step;
    struct Car cars[MAX_CARS];
};

struct Vector {
    float x, y;
};

static float clamped(float value, float low, float high) {
    return value < low ? low : value > high ? high : value;
}

static float normal(float angle) {
    if (angle < 0) angle += 360;
    return angle >= 360 ? angle - 360 : angle;
}

/* Degrees to the right of its heading, from -45 to 45. */
static float deviation(const struct Car *car) {
    float angle = normal(car->angle) - 90 * heading_of(car);
    return angle > 180 ? angle - 360 : angle;
}

static struct Vector forward(const struct Car *car) {
    /* Taylor's series, which are as exact as a float within 45 degrees. */
    float t = deviation(car) / DEGREES, u = t * t;
    float sine = t * (1 - u / 6 * (1 - u / 20 * (1 - u / 42 * (1 - u / 72))));
    float cosine = 1 - u / 2 * (1 - u / 12 * (1 - u / 30 * (1 - u / 56)));
    switch (heading_of(car)) {
    case NORTH: return (struct Vector){sine, -cosine};
    case EAST: return (struct Vector){cosine, sine};
    case SOUTH: return (struct Vector){-sine, cosine};
    default: return (struct Vector){-cosine, -sine};
    }
}

/* The degrees by which a car wants to turn: into its turn, or else toward its lane. */
static float steering(const struct Car *car) {
    enum Heading heading = heading_of(car);
    float to_new_lane = (car->turn == RIGHT ? -LANE : LANE) - past(car, heading);
    if (car->turn != STRAIGHT && 0 < to_new_lane && to_new_lane <= RADIUS)
        return car->turn == RIGHT ? 90 : -90;
    float to_own_lane = LANE - past(car, to_the_right(heading));
    return clamped(CORRECTION * to_own_lane, -MOST_CORRECTION, MOST_CORRECTION) - deviation(car);
}

static void drive(struct Car *car, enum Action action) {
    float change = (action == MOVE ? car->acceleration : -BRAKING) * SECONDS;
    car->speed = clamped(car->speed + change, 0, car->speed > TOP_SPEED ? car->speed : TOP_SPEED);
    float distance = car->speed * SECONDS, sharpest = distance / RADIUS * DEGREES;
    enum Heading before = heading_of(car);
    car->angle = normal(normal(car->angle) + clamped(steering(car), -sharpest, sharpest));
    /* Halfway round, the signal cancels itself, and keeping to the new lane does the rest. */
    if (heading_of(car) != before) car->turn = car->signal = STRAIGHT;
    struct Vector direction = forward(car);
    car->x += distance * direction.x;
    car->y += distance * direction.y;
    car->present = within(past(car, EAST), CENTER) && within(past(car, SOUTH), CENTER);
}

/* Whether a line along a side of one car parts it from the other. */
static bool is_clear_of(const struct Car *one, const struct Car *other) {
    struct Vector a = forward(one), b = forward(other);
    float x = other->x - one->x, y = other->y - one->y;
    float cosine = __builtin_fabsf(a.x * b.x + a.y * b.y), sine = __builtin_fabsf(a.x * b.y - a.y * b.x);
    return !within(x * a.x + y * a.y, (LENGTH + LENGTH * cosine + WIDTH * sine) / 2)
        || !within(y * a.x - x * a.y, (WIDTH + LENGTH * sine + WIDTH * cosine) / 2);
}

static bool collide(const struct Car *one, const struct Car *other) {
    return one->present && other->present && is_in_range(one, other)
        && !is_clear_of(one, other) && !is_clear_of(other, one);
}

static enum Ending ending_of(const struct World *world, int steps) {
    const struct Car *cars = world->cars;
    if (!cars[0].present) return FINISHED;
    for (int one = 0; one < MAX_CARS; one++)
        for (int other = one + 1; other < MAX_CARS; other++)
            if (collide(&cars[one], &cars[other])) return one ? OTHERS_CRASHED : CRASHED;
    if (!within(past(cars, EAST), EDGE) && !within(past(cars, SOUTH), EDGE)) return LEFT_THE_ROAD;
    return steps >= MAX_STEPS ? TIMED_OUT : RUNNING;
}

static void note_arrivals(struct World *world) {
    for (struct Car *car = world->cars; car < world->cars + MAX_CARS; car++)
        if (car->present && car->arrived < 0 && (is_at_entry(car) || is_inside(car)))
            car->arrived = world->step;
}

/* Take one step, in which the first car does `action`, and each other has the ideal driver. */
static void advance(struct World *world, enum Action action) {
    enum Action actions[MAX_CARS] = {action};
    for (int index = 1; index < MAX_CARS; index++) {
        if (!world->cars[index].present) continue;
        struct World view = *world;
        view.cars[0] = world->cars[index];
        view.cars[index] = world->cars[0];
        actions[index] = decide(IDEAL, view.step, view.cars);
    }
    for (int index = 0; index < MAX_CARS; index++)
        if (world->cars[index].present) drive(&world->cars[index], actions[index]);
    world->step++;
    note_arrivals(world);
}

/* simulator.py has the same layout. */
static struct {
    int length;
    struct Moment {
        struct World world;
        unsigned seen;
        enum Action action;
    } moments[MAX_STEPS + 1];
} logged;

EXPORT("log_address") void *log_address(void) { return &logged; }

/* Run from the world of the log's first moment, and fill in the log. */
EXPORT("run") enum Ending run(enum Driver driver) {
    struct World world = logged.moments[0].world;
    note_arrivals(&world);
    for (logged.length = 0;;) {
        enum Ending ending = ending_of(&world, logged.length);
        if (ending == FINISHED) return ending;
        enum Action action = decide(driver, world.step, world.cars);
        logged.moments[logged.length++] = (struct Moment){world, observe(world.step, world.cars), action};
        if (ending != RUNNING) return ending;
        advance(&world, action);
    }
}
