// Package aws is the provider for AWS Auto Scaling groups.
package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	"golang.org/x/time/rate"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
)

const (
	tryTimeout     = 20 * time.Second // the SDK has none of its own
	listingTimeout = 2 * time.Minute

	// EC2 allows 100 reads at once, and 20 a second after that; half is left for other clients.
	ec2Burst, ec2PerSecond = 50, 10
	// Auto Scaling publishes no limit. This stays under 20 in any second.
	scalingBurst, scalingPerSecond = 5, 14
)

// Options say which groups to read: those named, and those that have all of the tags.
type Options struct {
	Region        string // empty: the SDK's own chain
	Groups        []string
	Tags          map[string]string
	LifecycleHook string // the one termination hook to answer
	// OnRequest, if set, is told the result of each request: ok, not_found, denied, throttled or error.
	OnRequest func(result string)
}

// Open makes a provider with the SDK's default chain of credentials. It sends no request.
func Open(ctx context.Context, options Options) (*Provider, error) {
	if len(options.Groups) == 0 && len(options.Tags) == 0 {
		return nil, errors.New("name an Auto Scaling group, or a tag")
	}
	c, err := newClient(ctx, options.Region, options.OnRequest)
	if err != nil {
		return nil, err
	}
	scope := Scope{Region: c.region, Names: options.Groups, Tags: options.Tags, Hook: options.LifecycleHook}
	return New(c, scope), nil
}

func newClient(ctx context.Context, region string, onRequest func(result string)) (*client, error) {
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(region), config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(tryTimeout)),
		config.WithRetryer(func() sdk.Retryer { return retry.AddWithMaxBackoffDelay(retry.NewStandard(), time.Second) }))
	if err != nil {
		return nil, fmt.Errorf("load the AWS SDK's settings: %w", err)
	}
	if settings.Region == "" {
		return nil, errors.New("no AWS region is set; give aws.region, --aws-region or AWS_REGION")
	}
	c := &client{region: settings.Region, onRequest: onRequest}
	within := func(perSecond rate.Limit, burst int) sdk.Config {
		limited := settings.Copy()
		limited.HTTPClient = transport{settings.HTTPClient, rate.NewLimiter(perSecond, burst), &c.clock}
		return limited
	}
	c.scaling, c.ec2 = autoscaling.NewFromConfig(within(scalingPerSecond, scalingBurst)), ec2.NewFromConfig(within(ec2PerSecond, ec2Burst))
	c.sts = sts.NewFromConfig(within(rate.Inf, 0))
	return c, nil
}

// client is API on the real SDK.
type client struct {
	region    string
	scaling   *autoscaling.Client
	ec2       *ec2.Client
	sts       *sts.Client
	clock     cloud.Clock
	onRequest func(string)
}

func (c *client) Now() time.Time { return c.clock.Now() }

// transport keeps every request, pages and retries too, inside a service's limit, and follows AWS's clock.
type transport struct {
	next    sdk.HTTPClient
	limiter *rate.Limiter
	clock   *cloud.Clock
}

func (w transport) Do(request *http.Request) (*http.Response, error) {
	if err := w.limiter.Wait(request.Context()); err != nil {
		return nil, fmt.Errorf("wait for a turn within AWS's request limit: %w", err)
	}
	response, err := w.next.Do(request)
	if err == nil {
		w.clock.Observe(response.Header)
	}
	return response, err
}

// answered counts a request, and turns the SDK's error into one that says what to do.
func (c *client) answered(err error, permission string) error {
	result := cloud.OK
	if err != nil {
		result = cloud.Failed
	}
	answer, hasCode := errors.AsType[smithy.APIError](err)
	if response, hasResponse := errors.AsType[*awshttp.ResponseError](err); hasCode && hasResponse {
		result = resultOf(answer.ErrorCode())
		err = &cloud.Error{
			Result: result, Status: response.HTTPStatusCode(), Code: answer.ErrorCode(), Message: withoutRequest(answer),
			Permission: permission, RetryAfter: cloud.RetryAfter(response.Response.Header),
		}
	}
	if _, fromProcess := errors.AsType[*processcreds.ProviderError](err); fromProcess { // the SDK quotes what it printed, keys and all
		err = errors.New("the credential_process of the AWS profile failed, or printed something other than its JSON; run it by hand")
	}
	if c.onRequest != nil {
		c.onRequest(string(result))
	}
	return err
}

// withoutRequest keeps only the first sentence of a refused signature's message. The rest quotes the request, with its session token.
func withoutRequest(answer smithy.APIError) string {
	message := answer.ErrorMessage()
	if strings.Contains(answer.ErrorCode(), "Signature") {
		message, _, _ = strings.Cut(strings.ReplaceAll(message, "\n", ". "), ". ")
	}
	return message
}

func resultOf(code string) cloud.Result {
	if _, throttled := retry.DefaultThrottleErrorCodes[code]; throttled {
		return cloud.Throttled
	}
	if strings.HasPrefix(code, "AccessDenied") || code == "UnauthorizedOperation" {
		return cloud.Denied
	}
	return cloud.Failed // bad credentials come as 401 or 403 too, and no permission would fix them
}

// pager is any of the SDK's paginators.
type pager[Page, Opts any] interface {
	HasMorePages() bool
	NextPage(ctx context.Context, options ...func(*Opts)) (*Page, error)
}

// listed is what eachPage needs to know of a page.
type listed struct {
	hasResult bool // its list was there, even if empty
	nextToken *string
	stop      bool // no more pages are wanted
}

// eachPage hands over every page. The SDK takes an answer with no body for an empty list, which would make live instances look gone.
func eachPage[Page, Opts any](ctx context.Context, c *client, pages pager[Page, Opts], permission string, visit func(*Page) listed) error {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	var paging cloud.Paging
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err := c.answered(err, permission); err != nil {
			return err
		}
		result := visit(page)
		if err := paging.Check(result.hasResult, sdk.ToString(result.nextToken)); err != nil || result.stop {
			return err
		}
	}
	return nil
}
